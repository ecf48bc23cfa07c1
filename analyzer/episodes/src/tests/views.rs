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
        let is_shown_alike = match &owned.body {
            Some(Body::Object(object)) => !matches!(object.state, Some(State::Node(_) | State::CsiNode(_))),
            body => !matches!(body, Some(Body::Retirement(_))),
        };
        prop_assert!(!is_shown_alike || format!("{owned:?}") == format!("{viewed:?}"), "{:?} {:?}", owned, viewed);
    }
}
