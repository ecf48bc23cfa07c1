//! Whoever reaches a port can take neither the server's files nor its memory, and nothing keeps it from stopping.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::time::Duration;

use mountwatch_tests::product::{Run, collector};
use mountwatch_tests::services::{PATIENCE, free_ports, scratch};

use crate::fixtures::{Server, client, import, march, serve_command, storm_of, write};

#[test]
fn silent_connections_are_closed_and_keep_nobody_out() {
    let store = scratch();
    let serve = serve_command(store.path());
    let mut limited = Command::new("prlimit");
    limited.arg("--nofile=256").arg(serve.get_program()).args(serve.get_args()).env("MOUNTWATCH_INTERVAL", "1s");
    limited.args(["--postgres-listen=127.0.0.1:0", "--token-file", &write(&store, "token", "admin")]);
    let mut server = Server::start(&mut limited).ready();
    let ports = [server.process.says("Postgres clients on "), server.url.replace("http://", "")];
    let mut silent: Vec<_> =
        ports.iter().flat_map(|port| (0..300).map(move |_| TcpStream::connect(port).unwrap())).collect();

    import(store.path()).text_for(storm_of("web", march()));
    server.process.says("web/web");
    let findings = client().get(format!("{}/api/v1/findings", server.url)).bearer_auth("admin").send().unwrap();
    assert_eq!(findings.status(), 200);
    assert!(!server.process.log().contains("open files"));
    let mut newest = silent.pop().unwrap();
    newest.set_read_timeout(Some(PATIENCE)).unwrap();
    assert_eq!(newest.read(&mut [0]).unwrap(), 0);
}

fn postgres_message(kind: &[u8], body: &[u8]) -> Vec<u8> {
    [kind, &(body.len() as u32 + 4).to_be_bytes(), body].concat()
}

/// Sends these and a Sync, and returns the errors that come before the server is ready again.
fn errors_after(socket: &mut TcpStream, messages: &[u8]) -> String {
    socket.write_all(messages).unwrap();
    let mut errors = String::new();
    loop {
        let mut head = [0; 5];
        socket.read_exact(&mut head).unwrap();
        let mut body = vec![0; u32::from_be_bytes(head[1..].try_into().unwrap()) as usize - 4];
        socket.read_exact(&mut body).unwrap();
        match head[0] {
            b'E' => errors += &String::from_utf8_lossy(&body),
            b'Z' => return errors,
            _ => {}
        }
    }
}

#[test]
fn prepared_statements_and_portals_are_bounded_and_closing_makes_room() {
    let store = scratch();
    let mut server = Server::start(serve_command(store.path()).arg("--postgres-listen=127.0.0.1:0")).ready();
    let mut socket = TcpStream::connect(server.process.says("Postgres clients on ")).unwrap();
    assert_eq!(errors_after(&mut socket, &postgres_message(b"", b"\0\x03\0\0user\0me\0\0")), "");
    let mut send =
        |messages: Vec<Vec<u8>>| errors_after(&mut socket, &[messages.concat(), postgres_message(b"S", b"")].concat());
    let prepare =
        |name| postgres_message(b"P", format!("s{name}\0SELECT 1 /* {} */\0\0\0", "x".repeat(60_000)).as_bytes());
    let close = |name| postgres_message(b"C", format!("Ss{name}\0").as_bytes());
    let bind = |name| postgres_message(b"B", format!("p{name}\0s\0\0\0\0\0\0\0").as_bytes());

    assert!(send((0..100).map(prepare).collect()).contains("prepared statements take 2 MiB"));
    assert_eq!(send((0..100).map(close).chain((0..5).map(prepare)).collect()), "");
    assert_eq!(send(vec![postgres_message(b"P", b"s\0SELECT 1\0\0\0")]), "");
    assert!(send((0..100).map(bind).collect()).contains("16 portals"));
    assert_eq!(send((100..116).map(bind).collect()), "", "portals end with their transaction");
}

#[test]
fn the_otlp_receiver_is_not_opened_to_all_by_accident() {
    let refusal = collector(["otlp", "--cluster=a", "--kafka=127.0.0.1:1", "--http=0.0.0.0:0"]).fed("");
    assert_eq!(refusal.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&refusal.stderr).contains("give --token-file, or waive it with --no-auth"));
}

#[test]
fn it_stops_though_kafka_refuses_or_never_answers() {
    let mute = TcpListener::bind("127.0.0.1:0").unwrap();
    for brokers in [format!("127.0.0.1:{}", free_ports()), mute.local_addr().unwrap().to_string()] {
        let store = scratch();
        let server = Server::start(serve_command(store.path()).args(["--kafka", &brokers])).ready();
        std::thread::sleep(Duration::from_secs(1));
        assert!(server.process.terminate());
    }
}
