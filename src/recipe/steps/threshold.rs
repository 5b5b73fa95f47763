//! Lesions by an SUV threshold, with normal uptake set aside.

use std::collections::HashSet;

use itertools::iproduct;
use rayon::prelude::*;

use crate::volume::{Region, Volume, Voxel, components};

/// An organ's outline may fall short of its uptake by this much.
const MARGIN_MM: f64 = 5.0;
/// A full bladder's blur and scatter reach no farther than this.
const SPILL_MM: f64 = 20.0;

#[derive(Clone, Copy)]
pub enum Level<Liver> {
    Suv(f32),
    /// One and a half times the liver's mean, plus two of its standard deviations.
    Percist(Liver),
}

/// What reaches `level` outside the `normal` organs. With `share_of_max`, each such part is
/// redrawn at that share of its own maximum.
pub fn mark(
    suv: &Volume<f32>,
    level: f32,
    share_of_max: Option<f32>,
    normal: Option<&Region>,
) -> Option<Region> {
    let set_aside = normal.and_then(|organs| downhill(&widened(organs)?, suv, level));
    let is_kept = |voxel| !set_aside.as_ref().is_some_and(|aside| aside.contains(voxel));
    let hot = Region::of(suv, |suv| suv >= level)?.filter(is_kept)?;
    let Some(share) = share_of_max else {
        return Some(hot);
    };
    let redrawn = components(&hot).into_par_iter().filter_map(|part| {
        let level = share * part.voxels().iter().map(|voxel| suv.at(*voxel)).fold(0.0, f32::max);
        downhill(&part, suv, level)?.filter(|voxel| suv.at(voxel) >= level && is_kept(voxel))
    });
    Region::union(&redrawn.collect::<Vec<_>>())
}

fn widened(region: &Region) -> Option<Region> {
    let spacing = region.grid().spacing_mm();
    let reach = (MARGIN_MM / spacing).round().as_ivec3().max(Voxel::ONE);
    let ball: Vec<_> = iproduct!(-reach.x..=reach.x, -reach.y..=reach.y, -reach.z..=reach.z)
        .map(Voxel::from)
        .filter(|step| (step.as_dvec3() / reach.as_dvec3()).length() <= 1.0)
        .collect();
    let rim: HashSet<_> = iproduct!(region.surface(), ball).map(|(voxel, step)| voxel + step).collect();
    Region::new(*region.grid(), region.voxels().iter().copied().chain(rim))
}

/// `region`, and what can be reached from it within `SPILL_MM` by steps that never rise and never
/// go below `floor`. That follows its blur, and stops in the valley before a neighbouring peak.
fn downhill(region: &Region, suv: &Volume<f32>, floor: f32) -> Option<Region> {
    let spacing = region.grid().spacing_mm();
    let mut reached = HashSet::new();
    let mut frontier: Vec<_> = region.surface().into_iter().map(|voxel| (voxel, voxel)).collect();
    while !frontier.is_empty() {
        let steps = iproduct!(frontier, Region::FACES).filter_map(|((from, start), face)| {
            let to = from + face;
            let descends = (floor..=suv.at(from)).contains(&suv.get(to)?);
            let is_near = ((to - start).as_dvec3() * spacing).length() <= SPILL_MM;
            (descends && is_near && !region.contains(to) && reached.insert(to)).then_some((to, start))
        });
        frontier = steps.collect();
    }
    Region::new(*region.grid(), region.voxels().iter().copied().chain(reached))
}
