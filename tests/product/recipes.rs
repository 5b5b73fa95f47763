use std::fs;

use suvnode::failure::Failure;
use suvnode::models::Model;
use suvnode::recipe::Recipe;

const PREDICT: &str = "name = 'own'\n[[steps]]\nname = 'a'\ndo = 'predict'\nmodel = 'pet-unet'\n";

fn load(text: &str) -> Result<Recipe, Failure> {
    let file = tempfile::Builder::new().suffix(".toml").tempfile().unwrap();
    fs::write(&file, text).unwrap();
    Recipe::load(file.path().to_str().unwrap())
}

#[test]
fn the_default_recipes_mark_organs_by_side_and_lesions() {
    let names =
        |recipe| Recipe::load(recipe).unwrap().labels.into_iter().map(|label| label.name).collect::<Vec<_>>();
    assert_eq!(names("organs"), ["Brain", "Ventricle_L", "Liver", "Kidney_L", "Kidney_R", "Bladder"]);
    assert_eq!(
        names("organs-and-spleen"),
        ["Brain", "Heart", "Liver", "Spleen", "Kidney_L", "Kidney_R", "Bladder"]
    );
    assert_eq!(names("lesions"), ["Lesion"]);
}

#[test]
fn a_recipe_that_does_not_fit_together_is_refused_when_it_is_loaded() {
    let cases = [
        ("", "must give masks"),
        ("name = 'b'\ndo = 'classify'\nfrom = 'z'", "no earlier step"),
        ("name = 'b'\ndo = 'keep_components'\nfrom = 'a'", "gives scores, where masks"),
        ("name = 'b'\ndo = 'classify'\nfrom = 'a'\nlabels = ['Lung']", "no label \"Lung\""),
        ("name = 'a'\ndo = 'classify'\nfrom = 'a'", "two steps"),
        ("name = 'b'\ndo = 'average'\nfrom = []", "one or more"),
        ("name = 'b'\ndo = 'classify'\nfrom = 'a'\nlables = []", "lables"),
        ("name = 'b'\ndo = 'smooth'", "smooth"),
        ("name = 'b'\ndo = 'predict'\nmodel = 'two-step-fine'", "a mask if, and only if"),
        ("name = 'b'\ndo = 'predict'\nmodel = 'gate-resnet18-coronal'", "does not suit"),
        ("name = 'b'\ndo = 'gate'\nmodels = ['pet-unet']\nthreshold = 0.3", "does not suit"),
        ("name = 'b'\ndo = 'classify'\nfrom = 'a'\ngate = 'a'", "where gates are needed"),
        ("name = 'b'\ndo = 'threshold'", "either an suv"),
        ("name = 'b'\ndo = 'threshold'\nsuv = 4\nshare_of_max = 41", "share_of_max from"),
        ("name = 'b'\ndo = 'predict'\nmodel = 'absent'", "manifest.toml"),
    ];
    for (step, expected) in cases {
        let text = if step.is_empty() { PREDICT.to_owned() } else { format!("{PREDICT}[[steps]]\n{step}") };
        let failure = load(&text).err().unwrap();
        assert!(failure.message.contains(expected), "{failure}");
    }
    assert!(load(&PREDICT.replace("own", "../own")).err().unwrap().message.contains("the name must"));
}

#[test]
fn a_model_whose_manifest_is_wrong_is_refused() {
    let manifest = include_str!("../../onnx/models/pet-unet/manifest.toml");
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("model.onnx"), "another network").unwrap();
    for (from, to, code) in [
        ("LPS", "LPS", "model-digest-mismatch"),
        ("LPS", "LRS", "invalid-manifest"),
        ("channel = 2", "channel = 1", "invalid-manifest"),
    ] {
        fs::write(folder.path().join("manifest.toml"), manifest.replace(from, to)).unwrap();
        assert_eq!(Model::from_folder(folder.path()).err().unwrap().code, code);
    }
}

#[test]
fn every_bundled_recipe_loads_and_every_bundled_model_is_used_and_intact() {
    use sha2::Digest;
    let recipes = suvnode::recipe::BUNDLED_RECIPES.map(|(name, _)| Recipe::load(name).unwrap());
    for (name, _, network) in suvnode::models::BUNDLED {
        let model =
            recipes.iter().flat_map(Recipe::models).find(|model| model.manifest.name == *name).expect(name);
        assert_eq!(model.manifest.sha256, hex::encode(sha2::Sha256::digest(network)));
    }
    assert!(suvnode::models::BUNDLED.iter().map(|(.., network)| network.len()).sum::<usize>() < 40_000_000);
}
