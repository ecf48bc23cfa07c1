//! The records' views read what prost reads. They are tested here, where records can be made up.

use mountwatch_proto::view;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use prost::Message;

use super::properties::any_record;
use super::*;

proptest! {
    #![proptest_config(ProptestConfig { cases: 5000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// Two records in a row are one, whose fields are merged.
    #[test]
    fn a_view_is_the_record_and_fails_where_that_does(
        records in prop::collection::vec(any_record(MINUTE), 1..3),
        changes in prop::collection::vec(any::<(Index, u8)>(), 0..3),
    ) {
        let mut bytes: Vec<_> = records.iter().flat_map(Record::encode_to_vec).collect();
        changes.iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = *byte);
        let (owned, viewed) = (Record::decode(&bytes[..]), view::Record::decode(&bytes));
        prop_assert_eq!(owned.is_ok(), viewed.is_ok());
        let (Ok(owned), Ok(viewed)) = (owned, viewed) else { return Ok(()) };
        // A view shows a map as a list, and a message without fields under another name.
        let is_retirement = matches!(owned.body, Some(Body::Retirement(_)));
        let [owned, viewed] = [format!("{owned:?}"), format!("{viewed:?}")].map(|text| text.replace(": {}", ": []"));
        let has_map_entries = owned.contains(": {\"");
        prop_assert!(is_retirement || has_map_entries || owned == viewed, "{} {}", owned, viewed);
    }
}
