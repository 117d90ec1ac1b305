//! The HTTP server and the TLS client in examples/, each against a peer on a loopback port that the kernel picks.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::process::{Child, ChildStdout, Stdio};
use std::thread::sleep;
use std::time::Duration;

use crate::support::{LEVELS, MODES, Sandbox, project_path};

/// A process that listens until it is dropped.
struct Server {
    process: Child,
    /// Kept open, so that the server can go on printing.
    output: BufReader<ChildStdout>,
    port: String,
}

impl Server {
    /// Waits for the line in which the server gives its address.
    fn start(sandbox: &Sandbox, program: &str, arguments: &[&str]) -> Self {
        let mut command = sandbox.command(program, arguments);
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut server = Self { output: BufReader::new(process.stdout.take().unwrap()), process, port: String::new() };
        let port = |line: String| Some(line.split_once("127.0.0.1:")?.1.to_string());
        server.port = (&mut server.output).lines().map(Result::unwrap).find_map(port).expect("the server listens");
        server
    }

    /// Sends each piece in a packet of its own, and gives the whole response.
    fn ask(&self, pieces: &[&str]) -> String {
        let mut stream = TcpStream::connect(format!("127.0.0.1:{}", self.port)).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        for piece in pieces {
            sleep(Duration::from_millis(10));
            stream.write_all(piece.as_bytes()).unwrap();
        }
        stream.shutdown(Shutdown::Write).unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        response
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

#[test]
fn the_http_server_reads_a_request_in_pieces() {
    let sandbox = Sandbox::new();
    let source = project_path("examples/http_server.ssa");
    let modes = ["--confine", "--rtl-libc", "--rtl-libc=named"];
    for (level, mode) in LEVELS.into_iter().flat_map(|level| modes.map(|mode| (level, mode))) {
        sandbox.elfsmith(&["build", &source, level, mode]).succeeds();
        sandbox.elfsmith(&["scan", "a.out", "--expect", "0"]).exits(i32::from(mode == "--confine"));
        let server = Server::start(&sandbox, "./a.out", &["0"]);

        let pieces = ["GE", "T /page HTTP/1.1\r\nHo", "st: localhost\r\n", "\r", "\n"];
        let response = server.ask(&pieces);
        assert!(response.starts_with("HTTP/1.1 200 OK\r\n"), "{response}");
        assert_eq!(response.split_once("\r\n\r\n").unwrap().1, pieces.concat());

        assert_eq!(server.ask(&["GET /unfinished HTTP/1.1\r\n"]), "");
        assert!(server.ask(&[&"a".repeat(8192)]).starts_with("HTTP/1.1 431 "));
        assert!(server.ask(&["PUT / HTTP/1.1\r\n\r\n"]).starts_with("HTTP/1.1 501 "));
        sandbox.run("./a.out", &[&server.port]).exits(1).complains("cannot listen");
        sandbox.run("./a.out", &["65536"]).exits(2).complains("usage");
    }
}

#[test]
fn the_http_server_reaches_only_its_sockets() {
    let finished = Sandbox::new().elfsmith(&[
        "reach",
        &project_path("examples/http_server.ssa"),
        "--deny",
        "connect",
        "--deny",
        "execve",
    ]);
    finished.succeeds().mentions("  accept\n  bind\n  close\n  getsockname\n  listen\n").mentions("imports: none");
}

#[test]
#[ignore = "needs openssl and its development libraries"]
fn the_tls_client_verifies_its_server() {
    let sandbox = Sandbox::new();
    for (name, host) in [("right", "localhost"), ("stranger", "localhost"), ("misnamed", "other.invalid")] {
        let request = format!("req -x509 -newkey ed25519 -nodes -subj /CN={host} -keyout {name}.key -out {name}.pem");
        sandbox.run("openssl", &request.split(' ').collect::<Vec<_>>()).succeeds();
    }
    let [right, misnamed] = ["right", "misnamed"].map(|name| {
        let serve = format!("s_server -www -accept 127.0.0.1:0 -key {name}.key -cert {name}.pem");
        Server::start(&sandbox, "openssl", &serve.split(' ').collect::<Vec<_>>())
    });
    let source = project_path("examples/tls_client.ssa");
    for mode in MODES {
        sandbox.elfsmith(&[&["build", &source, "-lssl", "-lcrypto"], mode].concat()).succeeds();
        sandbox.run("./a.out", &["right.pem", &right.port]).succeeds().mentions("HTTP/1.0 200").mentions("</HTML>");
        for (trusted, server) in [("stranger.pem", &right), ("misnamed.pem", &misnamed)] {
            sandbox.run("./a.out", &[trusted, &server.port]).exits(1).prints("").complains("certificate verify failed");
        }
    }
    sandbox
        .elfsmith(&["reach", &source, "-lssl", "-lcrypto"])
        .succeeds()
        .mentions("imports from libssl.so")
        .mentions("imports from libcrypto.so");
}
