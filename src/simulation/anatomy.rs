//! A body made of ellipsoids. Positions are millimetres to the left, the back and above the bladder.

use glam::{DVec3, IVec3};

use crate::volume::{Grid, Volume};

#[derive(Clone, Copy)]
pub struct Tissue {
    pub suv: f32,
    pub hounsfield: f32,
}

const fn tissue(suv: f32, hounsfield: f32) -> Tissue {
    Tissue { suv, hounsfield }
}

const AIR: Tissue = tissue(0.0, -1000.0);
const FAT: Tissue = tissue(0.35, -100.0);
const MUSCLE: Tissue = tissue(0.7, 45.0);
const BONE: Tissue = tissue(1.7, 400.0);
const BLOOD: Tissue = tissue(1.7, 50.0);
const LIVER: Tissue = tissue(2.4, 60.0);

/// Centre, radius and SUV: in the right lung, the mediastinum, the liver and the left neck.
pub const LESIONS: [([f64; 3], f64, f32); 4] = [
    ([-78.0, 25.0, 490.0], 19.0, 12.0),
    ([-16.0, -4.0, 522.0], 11.0, 9.0),
    ([-92.0, -22.0, 305.0], 12.0, 10.0),
    ([36.0, -8.0, 632.0], 9.0, 8.0),
];

struct Canvas<F> {
    volume: Volume<f32>,
    value: F,
}

impl<F: Fn(Tissue) -> f32> Canvas<F> {
    fn ellipsoid(&mut self, tissue: Tissue, centre: [f64; 3], radii: [f64; 3]) {
        let (grid, centre, radii) = (*self.volume.grid(), DVec3::from(centre), DVec3::from(radii));
        let index = |point| {
            grid.to_patient
                .inverse()
                .transform_point3(point)
                .round()
                .as_ivec3()
                .clamp(IVec3::ZERO, grid.size - 1)
        };
        let (first, last) = (index(centre - radii), index(centre + radii));
        for voxel in grid.window(first, last - first + 1).voxels().map(|voxel| voxel + first) {
            if ((grid.position(voxel) - centre) / radii).length_squared() <= 1.0 {
                self.volume.set(voxel, (self.value)(tissue));
            }
        }
    }

    /// An ellipsoid on each side; `centre` is the left one's.
    fn pair(&mut self, tissue: Tissue, [x, y, z]: [f64; 3], radii: [f64; 3]) {
        self.ellipsoid(tissue, [x, y, z], radii);
        self.ellipsoid(tissue, [-x, y, z], radii);
    }

    fn outline(&mut self, tissue: Tissue, inset: f64) {
        let inner = |radii: [f64; 3]| radii.map(|radius| radius - inset);
        self.ellipsoid(tissue, [0.0, 5.0, 410.0], inner([172.0, 122.0, 250.0]));
        self.ellipsoid(tissue, [0.0, 0.0, 220.0], inner([162.0, 116.0, 290.0]));
        self.ellipsoid(tissue, [0.0, 5.0, 30.0], inner([176.0, 114.0, 170.0]));
        self.ellipsoid(tissue, [0.0, 15.0, 555.0], inner([215.0, 72.0, 62.0]));
        self.pair(tissue, [90.0, 0.0, -130.0], inner([84.0, 86.0, 300.0]));
        self.pair(tissue, [200.0, 15.0, 370.0], inner([44.0, 46.0, 215.0]));
        self.pair(tissue, [208.0, 0.0, 90.0], inner([35.0, 37.0, 200.0]));
    }

    fn skeleton(&mut self) {
        for level in 0..21 {
            let z = 85.0 + 30.0 * f64::from(level);
            let (y, radius) = (
                38.0 + 24.0 * ((z - 330.0) / 130.0).sin().max(-0.6) - (z - 560.0).max(0.0) / 4.0,
                23.0 - z / 65.0,
            );
            self.ellipsoid(BONE, [0.0, y, z], [radius + 2.0, radius - 2.0, 14.0]);
        }
        self.ellipsoid(BONE, [0.0, 70.0, 45.0], [36.0, 16.0, 45.0]);
        self.ellipsoid(BONE, [0.0, -92.0, 480.0], [13.0, 6.0, 75.0]);
        self.pair(tissue(1.2, 400.0), [96.0, 30.0, 75.0], [11.0, 50.0, 55.0]);
        self.pair(tissue(0.9, 600.0), [100.0, 0.0, -170.0], [14.0, 14.0, 165.0]);
        self.pair(tissue(0.8, 600.0), [200.0, 15.0, 400.0], [10.0, 10.0, 160.0]);
    }

    fn chest(&mut self) {
        self.ellipsoid(tissue(1.1, -20.0), [0.0, -10.0, 480.0], [40.0, 62.0, 105.0]);
        self.pair(tissue(0.42, -800.0), [78.0, 14.0, 445.0], [60.0, 84.0, 135.0]);
        self.ellipsoid(BLOOD, [16.0, 20.0, 330.0], [12.0, 12.0, 215.0]);
        self.ellipsoid(BLOOD, [14.0, -30.0, 420.0], [62.0, 50.0, 50.0]);
        self.ellipsoid(tissue(6.0, 55.0), [42.0, -34.0, 410.0], [42.0, 40.0, 36.0]);
        self.ellipsoid(BLOOD, [30.0, -24.0, 417.0], [37.0, 32.0, 25.0]);
    }

    fn abdomen(&mut self) {
        for (centre, radii) in [
            ([45.0, -45.0, 190.0], [42.0, 14.0, 12.0]),
            ([-30.0, -50.0, 150.0], [50.0, 13.0, 13.0]),
            ([15.0, -30.0, 95.0], [40.0, 15.0, 11.0]),
        ] {
            self.ellipsoid(tissue(1.7, 25.0), centre, radii);
        }
        self.pair(tissue(1.5, 10.0), [105.0, -10.0, 165.0], [16.0, 17.0, 62.0]);
        self.ellipsoid(tissue(1.3, 20.0), [60.0, -30.0, 318.0], [36.0, 34.0, 42.0]);
        self.ellipsoid(LIVER, [-72.0, 0.0, 325.0], [70.0, 84.0, 68.0]);
        self.ellipsoid(LIVER, [-8.0, -52.0, 335.0], [66.0, 36.0, 34.0]);
        self.ellipsoid(LIVER, [-106.0, -6.0, 275.0], [33.0, 56.0, 62.0]);
        self.ellipsoid(tissue(1.9, 50.0), [104.0, 50.0, 330.0], [32.0, 42.0, 46.0]);
        self.pair(tissue(3.0, 35.0), [68.0, 46.0, 228.0], [28.0, 27.0, 54.0]);
        self.pair(tissue(9.0, 10.0), [60.0, 40.0, 226.0], [9.0, 8.0, 22.0]);
        self.ellipsoid(tissue(20.0, 8.0), [0.0, -28.0, 0.0], [38.0, 34.0, 27.0]);
    }

    fn head(&mut self) {
        self.ellipsoid(MUSCLE, [0.0, 8.0, 645.0], [56.0, 58.0, 110.0]);
        self.ellipsoid(MUSCLE, [0.0, -38.0, 705.0], [64.0, 66.0, 72.0]);
        self.ellipsoid(MUSCLE, [0.0, 0.0, 772.0], [80.0, 98.0, 76.0]);
        self.ellipsoid(tissue(0.8, 900.0), [0.0, 0.0, 774.0], [74.0, 91.0, 68.0]);
        self.ellipsoid(tissue(9.0, 38.0), [0.0, 0.0, 776.0], [67.0, 84.0, 60.0]);
        self.ellipsoid(tissue(8.0, 38.0), [0.0, 35.0, 728.0], [48.0, 34.0, 25.0]);
        self.pair(tissue(4.5, 28.0), [24.0, 0.0, 785.0], [17.0, 48.0, 22.0]);
        self.pair(tissue(1.8, 20.0), [54.0, -4.0, 700.0], [9.0, 13.0, 22.0]);
    }
}

/// The body on an axial `grid`, with each tissue's `value`.
pub fn paint(grid: Grid, value: impl Fn(Tissue) -> f32) -> Volume<f32> {
    let mut canvas = Canvas { volume: Volume::filled(grid, value(AIR)), value };
    canvas.outline(FAT, 0.0);
    canvas.outline(MUSCLE, 13.0);
    canvas.head();
    canvas.chest();
    canvas.abdomen();
    canvas.skeleton();
    for (centre, radius, suv) in LESIONS {
        canvas.ellipsoid(tissue(suv, 35.0), centre, [radius; 3]);
    }
    canvas.volume
}
