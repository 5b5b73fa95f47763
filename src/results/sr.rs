//! The measurement report (PS3.16 TID 1500), with a group for each segment.

use itertools::{Itertools, chain};

use super::findings::{Figures, Findings, Segment};
use super::object::{self, ObjectId, Origin, PRODUCT, VERSION, series_number};
use super::report::{RecipeReport, Report};
use super::sr_content::{self as content, CONCEPT_MODIFIER, CONTAINS, CONTEXT, dcm, sct};
use crate::dicom::{Code, DataSet, new_uid, tags, uid_for, uids};
use crate::measure::{Burden, Lesion, Uptake};
use crate::models::LabelKind;
use crate::scan::Source;

/// For the figures that have no standard code.
const OWN_SCHEME: &str = "99SUVNODE";
const SUV_BW: (&str, &str) = ("g/ml{SUVbw}", "Standardized Uptake Value body weight");
const SUV_LBM: (&str, &str) = ("g/ml{SUVlbm}", "Standardized Uptake Value lean body mass (James)");
const MILLILITRE: (&str, &str) = ("ml", "milliliter");
const MILLIMETRE: (&str, &str) = ("mm", "millimeter");
const GRAM: (&str, &str) = ("g", "gram");
const COUNT: (&str, &str) = ("1", "no units");

/// `segs` are the SEG objects of `findings.sets`, in their order.
pub fn encode(
    origin: &Origin,
    source: &Source,
    findings: &Findings,
    segs: &[ObjectId],
    report: &Report,
) -> DataSet {
    let segments = findings.sets.iter().zip(segs).flat_map(|(set, seg)| {
        (1..)
            .zip(&set.segments)
            .map(move |(number, segment)| segment_group(segment, number, seg, source, &set.recipe.name))
    });
    let totals = report.recipes.iter().filter_map(|recipe| Some(totals_group(recipe, recipe.totals?)));
    let groups = chain![segments, totals, reference_groups(report)].collect_vec();
    let measurements = (!groups.is_empty())
        .then(|| content::container(&dcm("126010", "Imaging Measurements"), None, groups));
    let root = content::container(
        &dcm("126000", "Imaging Measurement Report"),
        Some("1500"),
        chain![preamble(), measurements, [comments(report)]],
    );

    let in_study = |series: Vec<DataSet>| {
        DataSet::new()
            .with(tags::STUDY_INSTANCE_UID, origin.study_uid())
            .with_items(tags::REFERENCED_SERIES_SEQUENCE, series)
    };
    let in_series = |uid: &str, objects: Vec<DataSet>| {
        DataSet::new().with(tags::SERIES_INSTANCE_UID, uid).with_items(tags::REFERENCED_SOP_SEQUENCE, objects)
    };
    let alone = |object: &ObjectId| in_series(&object.series_uid, vec![object.reference()]);
    let evidence = chain![
        [in_series(&source.pet.name.uid, object::image_references(&source.pet).collect())],
        segs.iter().map(alone)
    ];
    let predecessor = origin.replaced(uids::ENHANCED_SR_STORAGE).map(|old| in_study(vec![alone(old)]));
    let scheme = DataSet::new()
        .with(tags::CODING_SCHEME_DESIGNATOR, OWN_SCHEME)
        .with(tags::CODING_SCHEME_NAME, "suvnode measurements");
    let document = (origin.object(uids::ENHANCED_SR_STORAGE, "SR", series_number::REPORT, "measurements"))
        .with_item(tags::CODING_SCHEME_IDENTIFICATION_SEQUENCE, scheme)
        .with_items(tags::REFERENCED_PERFORMED_PROCEDURE_STEP_SEQUENCE, [])
        .with_items(tags::PERFORMED_PROCEDURE_CODE_SEQUENCE, [])
        .with_item(tags::CURRENT_REQUESTED_PROCEDURE_EVIDENCE_SEQUENCE, in_study(evidence.collect()))
        .with_some(predecessor, |document, item| {
            document.with_item(tags::PREDECESSOR_DOCUMENTS_SEQUENCE, item)
        })
        .with(tags::COMPLETION_FLAG, "COMPLETE")
        .with(tags::VERIFICATION_FLAG, "UNVERIFIED")
        .with(tags::PRELIMINARY_FLAG, "PRELIMINARY");
    let document = root
        .without(tags::RELATIONSHIP_TYPE)
        .elements()
        .iter()
        .cloned()
        .fold(document, DataSet::with_element);
    origin.stamped(document, tags::CONTENT_DATE, tags::CONTENT_TIME)
}

fn own(value: &str, meaning: &str) -> Code {
    Code::new(OWN_SCHEME, value, meaning)
}

fn preamble() -> [DataSet; 5] {
    [
        content::code(
            CONCEPT_MODIFIER,
            &dcm("121049", "Language of Content Item and Descendants"),
            &Code::new("RFC5646", "en", "English"),
        ),
        content::code(CONTEXT, &dcm("121005", "Observer Type"), &dcm("121007", "Device")),
        content::uid(CONTEXT, &dcm("121012", "Device Observer UID"), &uid_for(PRODUCT)),
        content::text(CONTEXT, &dcm("121013", "Device Observer Name"), PRODUCT),
        content::code(
            CONCEPT_MODIFIER,
            &dcm("121058", "Procedure reported"),
            &Code::new("LN", "44136-0", "PET unspecified body region"),
        ),
    ]
}

fn group(
    template: &str,
    name: &str,
    tracking_uid: &str,
    items: impl IntoIterator<Item = DataSet>,
) -> DataSet {
    let tracking = [
        content::text(CONTEXT, &dcm("112039", "Tracking Identifier"), name),
        content::uid(CONTEXT, &dcm("112040", "Tracking Unique Identifier"), tracking_uid),
    ];
    content::container(&dcm("125007", "Measurement Group"), Some(template), chain![tracking, items])
}

fn derived(name: &Code, derivation: Code, value: f64, unit: (&str, &str)) -> DataSet {
    content::with_children(
        content::number(name, value, unit),
        [content::code(CONCEPT_MODIFIER, &dcm("121401", "Derivation"), &derivation)],
    )
}

fn suv(derivation: Code, value: f64) -> DataSet {
    derived(&dcm("126401", "SUVbw"), derivation, value, SUV_BW)
}

fn mean() -> Code {
    sct("373098007", "Mean")
}

fn standard_deviation() -> Code {
    sct("386136009", "Standard Deviation")
}

fn volume(ml: f64) -> DataSet {
    content::number(&sct("118565006", "Volume"), ml, MILLILITRE)
}

fn glycolysis(grams: f64) -> DataSet {
    content::number(&dcm("126033", "Total Lesion Glycolysis"), grams, GRAM)
}

fn finding_site(site: &Code) -> DataSet {
    content::code(CONCEPT_MODIFIER, &sct("363698007", "Finding Site"), site)
}

/// TID 1411
fn segment_group(segment: &Segment, number: usize, seg: &ObjectId, source: &Source, recipe: &str) -> DataSet {
    let label = segment.label;
    let mut items = vec![
        content::code(CONTAINS, &sct("276214006", "Finding category"), &super::seg::category(label.kind)),
        content::code(CONTAINS, &dcm("121071", "Finding"), &label.code),
        content::image(
            &dcm("121191", "Referenced Segment"),
            seg.reference().with_count(tags::REFERENCED_SEGMENT_NUMBER, number),
        ),
        content::uid(CONTAINS, &dcm("121232", "Source series for segmentation"), &source.pet.name.uid),
    ];
    if label.kind == LabelKind::Organ {
        let side = object::laterality(label)
            .map(|side| content::code(CONCEPT_MODIFIER, &sct("272741003", "Laterality"), &side));
        items.push(content::with_children(finding_site(&label.code), side));
    }
    items.push(content::text(
        CONCEPT_MODIFIER,
        &dcm("111001", "Algorithm Name"),
        format!("{PRODUCT} {recipe}"),
    ));
    items.push(content::text(CONCEPT_MODIFIER, &dcm("111003", "Algorithm Version"), VERSION));

    let (Figures::Organ(uptake)
    | Figures::Lesion(Lesion { uptake, .. })
    | Figures::Group(Lesion { uptake, .. })) = &segment.figures;
    let Uptake { volume_ml, suv_max, suv_mean } = *uptake;
    items.extend([volume(volume_ml), suv(sct("56851009", "Maximum"), suv_max), suv(mean(), suv_mean)]);
    if let Figures::Lesion(lesion) | Figures::Group(lesion) = &segment.figures {
        items.push(suv(dcm("126031", "Peak Value Within ROI"), lesion.suv_peak));
        // Total lesion glycolysis is defined on a metabolic volume.
        items.extend((!label.gross).then(|| glycolysis(lesion.glycolysis_g)));
    }
    if let Figures::Lesion(lesion) = &segment.figures {
        let position = ["X", "Y", "Z"].into_iter().zip(lesion.centroid_mm.to_array());
        items.extend(position.map(|(axis, mm)| {
            content::number(&own(&format!("CENTROID-{axis}"), &format!("Centroid {axis}")), mm, MILLIMETRE)
        }));
        items.extend(
            lesion.site.iter().map(|site| content::text(CONTAINS, &own("SITE", "Nearest organ"), site)),
        );
    }
    group("1411", &segment.name, &segment.tracking_uid, items)
}

/// TID 1501
fn totals_group(recipe: &RecipeReport, totals: Burden) -> DataSet {
    let items = [
        Some(content::number(&own("LESION-COUNT", "Number of lesions"), totals.lesion_count as f64, COUNT)),
        Some(volume(totals.total_volume_ml)),
        (!recipe.gross_volumes).then(|| glycolysis(totals.total_glycolysis_g)),
        totals
            .max_distance_mm
            .map(|mm| content::number(&own("DMAX", "Greatest distance between lesions"), mm, MILLIMETRE)),
    ];
    group("1501", &format!("Totals of {}", recipe.name), &new_uid(), items.into_iter().flatten())
}

fn reference_groups(report: &Report) -> impl Iterator<Item = DataSet> {
    let reference = || {
        content::code(CONTAINS, &dcm("121071", "Finding"), &Code::new("NCIt", "C94970", "Reference Region"))
    };
    let liver = report.liver_reference.map(|liver| {
        let lean = dcm("126402", "SUVlbm");
        let percist = liver.percist.into_iter().flat_map(|percist| {
            [
                derived(&lean, mean(), percist.sul_mean, SUV_LBM),
                derived(&lean, standard_deviation(), percist.sul_sd, SUV_LBM),
                content::number(&own("PERCIST", "PERCIST threshold"), percist.threshold_sul, SUV_LBM),
            ]
        });
        let items = [
            reference(),
            finding_site(&sct("10200004", "Liver")),
            suv(mean(), liver.suv_mean),
            suv(standard_deviation(), liver.suv_sd),
        ];
        group("1501", "Liver reference", &new_uid(), chain![items, percist])
    });
    let blood = report.blood_pool.map(|blood| {
        let items = [
            reference(),
            finding_site(&sct("15825003", "Aorta")),
            suv(mean(), blood.suv_mean),
            volume(blood.volume_ml),
        ];
        group("1501", "Blood pool", &new_uid(), items)
    });
    chain![liver, blood]
}

fn comments(report: &Report) -> DataSet {
    let status = if report.research { "Research use, not reviewed." } else { "Not reviewed." };
    let replaces =
        report.replaces_revision.map(|old| format!("Revision {} replaces revision {old}.", report.revision));
    let suv = report.suv_facts().into_iter().map(|(name, value)| format!("{name}: {value}.")).join(" ");
    let lines = chain![
        [format!("{}. {status}", report.headline)],
        replaces,
        report.recipes.iter().flat_map(RecipeReport::caveats),
        report.warnings.clone(),
        [suv, report.method()]
    ];
    let items = lines.map(|line| content::text(CONTAINS, &dcm("121106", "Comment"), line));
    content::container(&Code::new("UMLS", "C0034375", "Qualitative Evaluations"), None, items)
}
