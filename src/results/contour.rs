//! Outlines that run along pixel edges, so that filling them gives the very pixels back.
//!
//! Pixels that touch only at a corner get separate outlines. A hole is joined to what surrounds it
//! by a channel of no width: the keyhole technique of PS3.3 C.8.8.6.3.

use glam::IVec2;

/// Right, down, left, up: each is a right turn from the one before, as rows run downwards.
const DIRECTIONS: [IVec2; 4] = [IVec2::X, IVec2::Y, IVec2::NEG_X, IVec2::NEG_Y];
const RIGHT: usize = 0;
const DOWN: usize = 1;
const UP: usize = 3;

/// For each pixel corner in a box, a bit for each direction in which an edge leaves it. Every edge
/// has the inside on its right.
#[derive(Clone)]
struct Edges {
    first: IVec2,
    width: usize,
    leaving: Vec<u8>,
}

impl Edges {
    fn offset(&self, corner: IVec2) -> usize {
        let at = corner - self.first;
        at.y as usize * self.width + at.x as usize
    }

    fn at(&mut self, corner: IVec2) -> &mut u8 {
        let offset = self.offset(corner);
        &mut self.leaving[offset]
    }

    /// Adds an edge, unless it meets its reverse: then both lie between two inside pixels.
    fn add(&mut self, from: IVec2, direction: usize) {
        let (reverse, other_end) = (1 << ((direction + 2) % 4), self.at(from + DIRECTIONS[direction]));
        if *other_end & reverse != 0 {
            *other_end &= !reverse;
        } else {
            *self.at(from) |= 1 << direction;
        }
    }

    /// Each closed loop's corners, from its top left one, with the direction it starts in.
    fn loops(&self) -> Vec<(usize, Vec<IVec2>)> {
        let (mut unused, mut loops) = (self.leaving.clone(), Vec::new());
        for offset in 0..unused.len() {
            while unused[offset] != 0 {
                let start =
                    self.first + IVec2::new((offset % self.width) as i32, (offset / self.width) as i32);
                let first_direction = unused[offset].trailing_zeros() as usize;
                let (mut corner, mut direction, mut corners) = (start, first_direction, vec![start]);
                loop {
                    unused[self.offset(corner)] &= !(1 << direction);
                    corner += DIRECTIONS[direction];
                    // The sharpest right turn keeps to the pixel that the edge came along.
                    let leaving = self.leaving[self.offset(corner)];
                    let turns = [1, 0, 3, 2].map(|turn| (direction + turn) % 4);
                    let next = turns.into_iter().find(|next| leaving & (1 << next) != 0).unwrap_or(direction);
                    if (corner, next) == (start, first_direction) {
                        break;
                    }
                    if next != direction {
                        corners.push(corner);
                    }
                    direction = next;
                }
                loops.push((first_direction, corners));
            }
        }
        loops
    }

    /// Cuts straight up from a hole's top left corner to the next outline.
    fn cut_channel(&mut self, mut corner: IVec2) {
        loop {
            *self.at(corner) |= 1 << UP;
            corner += DIRECTIONS[UP];
            let reached_outline = *self.at(corner) != 0;
            *self.at(corner) |= 1 << DOWN;
            if reached_outline {
                return;
            }
        }
    }
}

/// The closed outlines of distinct `pixels`. Corner (x, y) is the top left of pixel (x, y).
pub fn outlines(pixels: &[IVec2]) -> Vec<Vec<IVec2>> {
    let Some(first) = pixels.iter().copied().reduce(IVec2::min) else {
        return Vec::new();
    };
    let size = pixels.iter().copied().fold(first, IVec2::max) - first + 2;
    let mut edges =
        Edges { first, width: size.x as usize, leaving: vec![0; size.x as usize * size.y as usize] };
    for &pixel in pixels {
        let mut corner = pixel;
        for (direction, step) in DIRECTIONS.into_iter().enumerate() {
            edges.add(corner, direction);
            corner += step;
        }
    }
    let mut loops = edges.loops();
    // An outer outline leaves its top left corner to the right, and a hole's leaves it downwards.
    let holes: Vec<_> =
        loops.iter().filter(|(direction, _)| *direction != RIGHT).map(|(_, corners)| corners[0]).collect();
    if !holes.is_empty() {
        holes.into_iter().for_each(|corner| edges.cut_channel(corner));
        loops = edges.loops();
    }
    loops.into_iter().map(|(_, corners)| corners).collect()
}
