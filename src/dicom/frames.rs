//! One frame's attributes, read the same way from classic and multi-frame images.

use super::{Attributes, DataSet, Element, Tag, Value, tags};

/// Looks in the frame's own functional groups, then the shared ones, then the data set itself
/// (PS3.3 C.7.6.16). Legacy converted images keep their classic attributes in those groups too.
pub struct Frame<'a> {
    layers: Vec<&'a DataSet>,
}

impl<'a> Frame<'a> {
    pub fn count(dataset: &DataSet) -> usize {
        dataset.count(tags::NUMBER_OF_FRAMES).unwrap_or(1)
    }

    pub fn new(dataset: &'a DataSet, index: usize) -> Self {
        let own = dataset.items(tags::PER_FRAME_FUNCTIONAL_GROUPS_SEQUENCE).get(index);
        let shared = dataset.item(tags::SHARED_FUNCTIONAL_GROUPS_SEQUENCE);
        let mut layers = Vec::new();
        for groups in own.into_iter().chain(shared) {
            layers.push(groups);
            layers.extend(groups.elements().iter().filter_map(|group| match &group.value {
                Value::Items(items) => items.first(),
                _ => None,
            }));
        }
        layers.push(dataset);
        Self { layers }
    }

    /// Where a private element stands (PS3.5 7.8.1). Anonymisers drop creators, so with
    /// `assume_first_block` an unclaimed block 0x10 counts as this creator's.
    pub fn private_tag(
        &self,
        group: u16,
        creator: &str,
        offset: u16,
        assume_first_block: bool,
    ) -> Option<Tag> {
        let names_creator = |element: &&Element| {
            element.tag.0 == group
                && (0x10..=0xFF).contains(&element.tag.1)
                && self.text(element.tag).is_some_and(|name| name.eq_ignore_ascii_case(creator))
        };
        let claimed = self.layers.iter().flat_map(|layer| layer.elements()).find(names_creator);
        let unclaimed = (assume_first_block && self.text(Tag(group, 0x10)).is_none()).then_some(0x10);
        let block = claimed.map(|element| element.tag.1).or(unclaimed)?;
        Some(Tag(group, block << 8 | offset))
    }
}

impl Attributes for Frame<'_> {
    fn element(&self, tag: Tag) -> Option<&Element> {
        self.layers.iter().find_map(|layer| layer.element(tag))
    }
}
