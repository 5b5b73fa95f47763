//! An RGB image with the few drawing operations that the summary needs.

use std::sync::LazyLock;

use ab_glyph::{Font, FontRef, ScaleFont, point};
use glam::{IVec2, Vec2};
use itertools::iproduct;

use crate::dicom::{DataSet, tags};
use crate::results::EncodeError;

pub type Colour = [u8; 3];

static FONTS: LazyLock<[FontRef<'static>; 2]> = LazyLock::new(|| {
    [dejavu::sans::regular(), dejavu::sans::bold()]
        .map(|bytes| FontRef::try_from_slice(bytes).expect("the built-in font is valid"))
});

#[derive(Clone, Copy)]
pub struct Style {
    pub size: f32,
    pub bold: bool,
    pub colour: Colour,
}

impl Style {
    pub const fn new(size: f32, colour: Colour) -> Self {
        Self { size, bold: false, colour }
    }

    pub const fn bold(self) -> Self {
        Self { bold: true, ..self }
    }

    fn font(self) -> ab_glyph::PxScaleFont<&'static FontRef<'static>> {
        FONTS[usize::from(self.bold)].as_scaled(self.size)
    }

    pub fn width(self, text: &str) -> i32 {
        let font = self.font();
        text.chars().map(|c| font.h_advance(font.glyph_id(c))).sum::<f32>().ceil() as i32
    }

    /// Breaks `text` at spaces into lines of at most `width`.
    pub fn wrap(self, text: &str, width: i32) -> Vec<String> {
        let mut lines: Vec<String> = Vec::new();
        for word in text.split_whitespace() {
            match lines.last_mut() {
                Some(line) if self.width(&format!("{line} {word}")) <= width => *line += &format!(" {word}"),
                _ => lines.push(word.to_owned()),
            }
        }
        lines
    }
}

pub struct Picture {
    size: IVec2,
    pixels: Vec<Colour>,
}

impl Picture {
    pub fn new(size: IVec2, background: Colour) -> Self {
        Self { size, pixels: vec![background; size.element_product() as usize] }
    }

    /// Whatever falls outside the picture is dropped.
    pub fn blend(&mut self, at: IVec2, colour: Colour, opacity: f32) {
        if at.cmpge(IVec2::ZERO).all() && at.cmplt(self.size).all() {
            let pixel = &mut self.pixels[(at.y * self.size.x + at.x) as usize];
            for (old, new) in pixel.iter_mut().zip(colour) {
                *old = (f32::from(*old) + (f32::from(new) - f32::from(*old)) * opacity.clamp(0.0, 1.0) + 0.5)
                    as u8;
            }
        }
    }

    pub fn paint(&mut self, corner: IVec2, size: IVec2, colour: impl Fn(IVec2) -> Colour) {
        let (first, end) = (corner.max(IVec2::ZERO), (corner + size).min(self.size));
        for (y, x) in iproduct!(first.y..end.y, first.x..end.x) {
            self.pixels[(y * self.size.x + x) as usize] = colour(IVec2::new(x, y) - corner);
        }
    }

    pub fn fill(&mut self, corner: IVec2, size: IVec2, colour: Colour) {
        self.paint(corner, size, |_| colour);
    }

    /// A line with round ends; with equal ends, a disc.
    pub fn stroke(&mut self, from: Vec2, to: Vec2, radius: f32, colour: Colour) {
        let (first, last) =
            ((from.min(to) - radius - 1.0).as_ivec2(), (from.max(to) + radius + 1.0).as_ivec2());
        for at in iproduct!(first.y..=last.y, first.x..=last.x).map(|(y, x)| IVec2::new(x, y)) {
            let offset = at.as_vec2() + 0.5 - from;
            let along = (offset.dot(to - from) / from.distance_squared(to).max(1e-6)).clamp(0.0, 1.0);
            self.blend(at, colour, radius + 0.5 - offset.distance((to - from) * along));
        }
    }

    /// `at` is the left end of the baseline.
    pub fn text(&mut self, at: IVec2, text: &str, style: Style) {
        let (font, mut x) = (style.font(), at.x as f32);
        for id in text.chars().map(|c| font.glyph_id(c)) {
            if let Some(glyph) =
                font.outline_glyph(id.with_scale_and_position(style.size, point(x, at.y as f32)))
            {
                let corner = glyph.px_bounds().min;
                glyph.draw(|x, y, cover| {
                    self.blend(
                        IVec2::new(corner.x as i32 + x as i32, corner.y as i32 + y as i32),
                        style.colour,
                        cover,
                    )
                });
            }
            x += font.h_advance(id);
        }
    }

    pub fn text_ending(&mut self, end: IVec2, text: &str, style: Style) {
        self.text(end - IVec2::X * style.width(text), text, style);
    }

    pub fn to_png(&self) -> Result<Vec<u8>, EncodeError> {
        let mut bytes = Vec::new();
        let mut encoder = png::Encoder::new(&mut bytes, self.size.x as u32, self.size.y as u32);
        encoder.set_color(png::ColorType::Rgb);
        encoder.set_compression(png::Compression::Fast);
        let written =
            encoder.write_header().and_then(|mut writer| writer.write_image_data(self.pixels.as_flattened()));
        written.map_err(|error| EncodeError::EncodingFailed("the summary", error.to_string()))?;
        Ok(bytes)
    }

    pub fn added_to(&self, object: DataSet) -> DataSet {
        object
            .with_grey_pixels(self.size.to_array(), 8, false, self.pixels.as_flattened().to_vec())
            .with_count(tags::SAMPLES_PER_PIXEL, 3)
            .with(tags::PHOTOMETRIC_INTERPRETATION, "RGB")
            .with_count(tags::PLANAR_CONFIGURATION, 0)
    }
}
