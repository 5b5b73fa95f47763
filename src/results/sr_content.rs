//! Content items of a structured report (PS3.3 C.17.3).

use crate::dicom::{Code, DataSet, tags};

pub const CONTAINS: &str = "CONTAINS";
pub const CONCEPT_MODIFIER: &str = "HAS CONCEPT MOD";
pub const CONTEXT: &str = "HAS OBS CONTEXT";

pub fn dcm(value: &str, meaning: &str) -> Code {
    Code::new("DCM", value, meaning)
}

pub fn sct(value: &str, meaning: &str) -> Code {
    Code::new("SCT", value, meaning)
}

fn item(relationship: &str, value_type: &str, name: &Code) -> DataSet {
    DataSet::new()
        .with(tags::RELATIONSHIP_TYPE, relationship)
        .with(tags::VALUE_TYPE, value_type)
        .with_code(tags::CONCEPT_NAME_CODE_SEQUENCE, name)
}

pub fn container(
    name: &Code,
    template: Option<&str>,
    children: impl IntoIterator<Item = DataSet>,
) -> DataSet {
    let template = template
        .map(|id| DataSet::new().with(tags::MAPPING_RESOURCE, "DCMR").with(tags::TEMPLATE_IDENTIFIER, id));
    let container = item(CONTAINS, "CONTAINER", name)
        .with(tags::CONTINUITY_OF_CONTENT, "SEPARATE")
        .with_some(template, |container, template| {
            container.with_item(tags::CONTENT_TEMPLATE_SEQUENCE, template)
        });
    with_children(container, children)
}

pub fn with_children(parent: DataSet, children: impl IntoIterator<Item = DataSet>) -> DataSet {
    let children: Vec<_> = children.into_iter().collect();
    if children.is_empty() { parent } else { parent.with_items(tags::CONTENT_SEQUENCE, children) }
}

pub fn text(relationship: &str, name: &Code, value: impl ToString) -> DataSet {
    item(relationship, "TEXT", name).with(tags::TEXT_VALUE, value)
}

pub fn code(relationship: &str, name: &Code, value: &Code) -> DataSet {
    item(relationship, "CODE", name).with_code(tags::CONCEPT_CODE_SEQUENCE, value)
}

pub fn uid(relationship: &str, name: &Code, value: &str) -> DataSet {
    item(relationship, "UIDREF", name).with(tags::UID, value)
}

pub fn image(name: &Code, reference: DataSet) -> DataSet {
    item(CONTAINS, "IMAGE", name).with_item(tags::REFERENCED_SOP_SEQUENCE, reference)
}

/// `unit` is a UCUM code and its meaning.
pub fn number(name: &Code, value: f64, unit: (&str, &str)) -> DataSet {
    let measured = DataSet::new()
        .with_code(tags::MEASUREMENT_UNITS_CODE_SEQUENCE, &Code::new("UCUM", unit.0, unit.1))
        .with_number(tags::NUMERIC_VALUE, value);
    item(CONTAINS, "NUM", name).with_item(tags::MEASURED_VALUE_SEQUENCE, measured)
}
