//! CI names the tier that each kind of host must get, so that a run cannot pass in the other one by accident.

use crate::support::Server;

#[test]
fn the_tier_is_the_one_expected_of_this_host() {
    let expected =
        std::env::var("HEIMDALL_TEST_TIER").map_or(vec!["namespaces".into(), "landlock".into()], |it| vec![it]);
    let tier = Server::start().tier();
    assert!(expected.contains(&tier), "the tier is {tier}");
}
