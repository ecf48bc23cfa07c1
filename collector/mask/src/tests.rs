use mountwatch_proto::{Attribute, LogLine, Record, Rejected, record::Body, view};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use prost::Message;

use super::*;

const NAMES: [&str; 9] = [
    "password",
    "Passwd",
    "client_secret",
    "secret-key",
    "accountKey",
    "AWS_SESSION_TOKEN",
    "encryptionPassphrase",
    "credentials",
    "userKey",
];

/// Each with what must be left of it.
const FORMS: [(&str, &str); 14] = [
    ("-o user=app,NAME=VALUE,vers=3.0 //host/share", ",vers=3.0 //host/share"),
    ("-o NAME=\"VALUE\",vers=3.0", ",vers=3.0"),
    ("Get \"https://host/c?sv=1&NAME=VALUE\": EOF", "\": EOF"),
    ("tool --NAME VALUE --id admin", " --id admin"),
    ("tool --NAME=VALUE --id admin", " --id admin"),
    ("map[NAME:VALUE user:app]: denied", " user:app]: denied"),
    ("{User:app NAME:VALUE}: denied", "}: denied"),
    ("{User:\"app\", NAME:\"VALUE\"}: denied", "\"}: denied"),
    ("options:<key:\"NAME\" value:\"VALUE\" > denied", " > denied"),
    ("{\"NAME\":\"VALUE\",\"user\":\"app\"}", ",\"user\":\"app\"}"),
    ("{\\\"NAME\\\": \\\"VALUE\\\"} denied", "} denied"),
    ("{\"name\":\"NAME\",\"value\":\"VALUE\"} denied", "} denied"),
    ("config:\n  NAME: VALUE\n  user: app", "\n  user: app"),
    ("{\"command\":\"mount -o NAME=VALUE\",\"exit\":32}", ",\"exit\":32}"),
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 4000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_name_is_masked_in_every_form_whatever_the_value_holds(
        name in prop::sample::select(&NAMES[..]),
        (form, rest) in prop::sample::select(&FORMS[..]),
        value in "[&;!@#$%^*+/?é]{0,2}Q7[&;!@#$%^*+/?,:.\\]é]{0,3}Q7={0,2}",
    ) {
        prop_assume!(!value.contains(",Q7="), "that is the next option");
        let line = form.replace("NAME", name).replace("VALUE", &value);
        let masked = text(&line);
        prop_assert!(!masked.contains("Q7") && masked.ends_with(rest), "{masked}");
        prop_assert!(matches!(text(&masked), Cow::Borrowed(_)), "{masked}");
    }

    #[test]
    fn no_text_makes_it_panic(line in "(password|key|secrets:map\\[|--token |://|[=:\"'\\\\ ,é{}\\]\n@a]){0,24}") {
        prop_assert!(text(&line).len() <= 4 * line.len());
    }
}

#[test]
fn credentials_with_no_name_of_their_own_are_masked() {
    for line in [
        "-o password=x,,s3cr3t=1,uid=0",
        "-o password=\"a \\\" s3cr3t\",uid=0",
        "-o password=***;s3cr3t,uid=0",
        "-o user=bob%s3cr3t,uid=0",
        "-t ceph -o name=admin,secret=s3cr3t== 10.0.0.1:/",
        "rbd map img --key s3cr3t --id admin",
        "{\"key\":\"s3cr3t==\"}",
        "iscsiadm -n node.session.auth.password -v s3cr3t",
        "Get https://admin:p@s3cr3t@array.example/api: EOF",
        "sent Bearer s3cr3ts3cr3ts3cr3ts3cr3t",
        "Authorization: Basic s3cr3t",
        "map[Authorization:[Basic s3cr3t] Host:[a]]",
        "map[password:a s3cr3t user:app]",
        "login failed with accountKey: s3cr3t==",
        "secrets:<key:\"userID\" value:\"s3cr3t\" >",
        "VolumeId:1 Secrets:map[chap:s3cr3t id:s3cr3t] Path:/a",
        "Secrets:map[string]string{\"chap\":\"s3cr3t\"}",
        "{\"secrets\":{\"chap\":\"s3cr3t\"}}",
    ] {
        let masked = text(line);
        assert!(!masked.contains("s3cr3t") && masked.contains(MASK), "{masked}");
        assert_eq!(text(&masked), masked);
    }
}

#[test]
fn names_of_secrets_and_chained_errors_are_evidence_and_stay() {
    for line in [
        r#"secret "db-password" not found"#,
        r#"failed for volume "db-password": timed out"#,
        r#"failed to get secret: "shop/tls-2" not found"#,
        "references non-existent secret key: tls.crt",
        "failed to fetch token: serviceaccounts \"web\" not found",
        "[failed to get token: 403 Forbidden]",
        "failed to acquire token: AADSTS70021: no matching identity",
        "invalid password: authentication failed",
        "failed authorization: token expired",
        "{Key:topology.kubernetes.io/zone Operator:In Values:[a]}",
        r#"{"key":"topology.kubernetes.io/zone","secrets":"***stripped***"}"#,
        "dial https://10.0.0.1:443/api: refused",
    ] {
        assert_eq!(text(line), line);
    }
}

#[test]
fn structured_credentials_are_masked() {
    for key in NAMES.into_iter().chain(["key", "secret", "sig"]) {
        assert_eq!(attribute(key, "AQB+s3cr3t=="), MASK);
    }
    assert_eq!(["key", "secret"].map(|key| attribute(key, "shop/data-0")), ["shop/data-0"; 2]);
}

#[test]
fn an_encoded_record_is_masked_once_even_if_it_was_set_aside() {
    let line = |value: &str| {
        let attributes = vec![Attribute { key: "token".into(), value: value.into() }];
        let line = LogLine { message: format!("-o password={value}"), attributes, ..LogLine::default() };
        Record::new(1, Body::Log(line)).encode_to_vec()
    };
    let aside = |payload| Record::new(1, Body::Rejected(Rejected { payload, ..Rejected::default() })).encode_to_vec();
    let masked = |encoded: Vec<u8>| record(&view::Record::decode(&encoded).unwrap(), &encoded);
    assert_eq!(masked(line("s3cr3t")), Some(line(MASK)));
    assert_eq!(masked(aside(line("s3cr3t"))), Some(aside(line(MASK))));
    assert_eq!(masked(line(MASK)), None);
}
