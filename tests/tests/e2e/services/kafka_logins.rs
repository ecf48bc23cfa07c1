//! The ways in which managed brokers admit clients, on a real broker.

use std::process::Command;

use mountwatch_tests::product::{Run, binary, collector};
use mountwatch_tests::services::{Kafka, Process, eventually, eventually_equal, free_ports, lab_script, scratch};

use crate::fixtures::{Server, heavy, march, serve_command, stored, storm_of};

fn properties(list: &[&str]) -> Vec<String> {
    list.iter().map(|it| format!("-X{it}")).collect()
}

#[test]
fn oidc_mutual_tls_and_plain_are_admitted_and_a_refusal_says_why() {
    let _turn = heavy();
    let (port, store) = (free_ports(), scratch());
    let kafka = Kafka::with_logins(port);
    let mut issuer = Process::start(lab_script("issuer.py").args(["serve", &kafka.file(""), &(port + 2).to_string()]));
    issuer.says("listening");
    let authority = format!("ssl.ca.location={}", kafka.file("ca.crt"));
    let (cloud, password) =
        (format!("--kafka=127.0.0.1:{}", port + 1), format!("--kafka-password-file={}", kafka.file("password")));
    let mut oidc = properties(&[
        "security.protocol=SASL_SSL",
        "sasl.mechanism=OAUTHBEARER",
        "sasl.oauthbearer.method=oidc",
        &format!("sasl.oauthbearer.token.endpoint.url=https://127.0.0.1:{}/token", port + 2),
        "sasl.oauthbearer.client.id=mountwatch",
        "sasl.oauthbearer.scope=kafka",
        &format!("https.ca.location={}", kafka.file("ca.crt")),
        &authority,
    ]);
    oidc.extend([cloud.clone(), password.clone()]);
    let ingester = Server::start(serve_command(store.path()).arg("--role=ingest").args(&oidc));

    let sending = |cluster: &str| collector(["files", "-", "--cluster", cluster]);
    let send = |command: &mut Command| drop(command.text_for(storm_of("web-0", march())));
    let mut mutual = properties(&["security.protocol=SSL", &authority]);
    mutual.push(format!("--kafka=127.0.0.1:{port}"));
    let identity = [
        format!("-Xssl.certificate.location={}", kafka.file("client.crt")),
        format!("-Xssl.key.location={}", kafka.file("client.key")),
    ];
    send(sending("mutual").args(&mutual).args(identity));
    send(sending("oidc").args(&oidc));

    // Event Hubs' settings, with the authority where the system keeps its own.
    let mut hubs = Command::new("unshare");
    let trust = r#"mount -t tmpfs none /etc/ssl && mkdir /etc/ssl/certs && cp "$0" /etc/ssl/certs/ca-certificates.crt && exec "$@""#;
    hubs.args(["--map-root-user", "--mount", "sh", "-c", trust, &kafka.file("ca.crt")])
        .arg(binary("mountwatch-collector"));
    hubs.args(["files", "-", "--cluster=hubs", &cloud, &password])
        .env_remove("SSL_CERT_FILE")
        .env_remove("SSL_CERT_DIR");
    send(hubs.args(properties(&[
        "security.protocol=SASL_SSL",
        "sasl.mechanism=PLAIN",
        "sasl.username=$ConnectionString",
        "compression.type=none",
    ])));

    let refusal = |mut command: Command, flags: &[String], more: &[&str], reason: &str| {
        let output = command.args(flags).args(more).arg("-Xmessage.timeout.ms=4000").fed(storm_of("web-0", march()));
        assert!(
            !output.status.success() && String::from_utf8_lossy(&output.stderr).contains(reason),
            "{reason}: {output:?}"
        );
    };
    let msk = |key: &str| {
        let mut command = sending("refused");
        command
            .env_clear()
            .env("HOME", store.path())
            .envs([("AWS_EC2_METADATA_DISABLED", "true"), ("AWS_ENDPOINT_URL", "http://127.0.0.1:1")]);
        command.envs([("AWS_ACCESS_KEY_ID", key), ("AWS_SECRET_ACCESS_KEY", key)]);
        command
    };
    let to_msk = [cloud, format!("-X{authority}"), "--kafka-msk-iam=eu-west-1".to_owned()];
    std::thread::scope(|scope| {
        scope.spawn(|| refusal(sending("refused"), &mutual, &[], "certificate"));
        scope.spawn(|| {
            refusal(
                sending("refused"),
                &oidc,
                &["-Xsasl.oauthbearer.client.secret=wrong"],
                "401 Unauthorized invalid_client",
            )
        });
        scope.spawn(|| refusal(sending("refused"), &oidc, &["-Xsasl.oauthbearer.extensions=a=b"], "not supported"));
        scope.spawn(|| refusal(sending("refused"), &oidc, &["-Xsasl.oauthbearer.scope=other"], "invalid_token"));
        // Only AWS can check its token. This broker gets it, and refuses it as no JWT.
        scope.spawn(|| refusal(msk("test-key"), &to_msk, &[], "invalid_token"));
        scope.spawn(|| refusal(msk(""), &to_msk, &[], "cannot sign in with AWS credentials"));
    });

    let granted = || issuer.log().matches(" 200 ").count();
    let before = granted();
    eventually("the ingester's first token has expired", || (granted() >= before + 2).then_some(()).ok_or(()));
    send(sending("renewed").args(&oidc));
    eventually_equal("all that was admitted is stored", serde_json::json!("hubs mutual oidc renewed"), || {
        stored("SELECT string_agg(cluster, ' ' ORDER BY cluster) AS names FROM episodes", store.path())[0]["names"]
            .clone()
    });
    assert!(!ingester.process.log().contains("WARN"), "{}", ingester.process.log());
}
