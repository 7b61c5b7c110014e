//! TLS that trusts one authority alone.
//!
//! The driver always adds the system's authorities, shows no certificate, and takes no stream of
//! ours. So it talks to a private socket, and a thread carries its bytes over our own TLS
//! connection. Nothing of the login is sent before the server's certificate has been verified.

use std::fs::Permissions;
use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::mpsc::channel;
use std::time::Duration;

use mysql::consts::CapabilityFlags;
use mysql::{Conn, DriverError, OptsBuilder};
use openssl::ssl::{Ssl, SslConnector, SslMethod, SslStream, SslVersion};
use openssl::x509::store::X509StoreBuilder;
use openssl::x509::{X509, X509VerifyResult};
use socket2::{SockRef, TcpKeepalive};

use super::explain;
use crate::Result;

/// A packet starts with three bytes of length, and its number in the exchange.
const HEADER: usize = 4;
const NUMBER: usize = 3;

/// The request for TLS is this much of the start of the client's first packet.
const REQUEST: usize = 32;

/// The flag for TLS, in the second byte of either side's capabilities.
const TLS_FLAG: u8 = CapabilityFlags::CLIENT_SSL.bits().to_le_bytes()[1];

const OK: u8 = 0x00;
const ERROR: u8 = 0xff;
/// The server knows the password from its cache, and OK follows unasked.
const CACHED: [u8; 2] = [0x01, 0x03];

/// A connection to a server that has not been read from yet.
pub(super) struct Tunnel {
    server: TcpStream,
    tls: Ssl,
}

impl Tunnel {
    pub fn open(
        host: &str,
        port: u16,
        authority: &Path,
        checks_host: bool,
        keepalive: Duration,
    ) -> Result<Tunnel> {
        let mut store = X509StoreBuilder::new()?;
        certificates(authority)
            .ok_or_else(|| format!("no certificate can be read from {}", authority.display()))?
            .into_iter()
            .try_for_each(|certificate| store.add_cert(certificate))?;
        let mut builder = SslConnector::builder(SslMethod::tls_client())?;
        builder.set_cert_store(store.build());
        builder.set_min_proto_version(Some(SslVersion::TLS1_2))?;
        let tls = builder.build().configure()?.verify_hostname(checks_host).into_ssl(host)?;

        let server = TcpStream::connect((host, port))?;
        server.set_nodelay(true)?;
        SockRef::from(&server).set_tcp_keepalive(&TcpKeepalive::new().with_time(keepalive))?;
        Ok(Tunnel { server, tls })
    }

    /// The thread ends when either side closes.
    pub fn log_in(self, options: OptsBuilder) -> Result<Conn> {
        let private = Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("tabdelta").permissions(private).tempdir()?;
        let path = folder.path().join("tls");
        let listener = UnixListener::bind(&path)
            .map_err(|cause| format!("cannot make the socket {}: {cause}", path.display()))?;
        let (failures, failure) = channel();
        std::thread::Builder::new().spawn(move || -> io::Result<()> {
            let (mut driver, _) = listener.accept()?;
            drop((listener, folder));
            match self.carry_login(&mut driver) {
                Ok(Some(server)) => carry(driver, server)?,
                Ok(None) => {}
                // Before the driver is cut off, so that the reason is there when it fails.
                Err(why) => drop(failures.send(why)),
            }
            Ok(())
        })?;
        Conn::new(options.socket(Some(path.to_string_lossy())))
            .map_err(|error| failure.try_recv().unwrap_or_else(|_| explain(error)))
    }

    /// Returns `None` if the server refused, which the driver has then heard.
    fn carry_login(mut self, driver: &mut UnixStream) -> Result<Option<SslStream<TcpStream>>> {
        let greeting = read_packet(&mut self.server)?;
        driver.write_all(&greeting)?;
        if greeting.get(HEADER) == Some(&ERROR) {
            return Ok(None);
        }
        if !offers_tls(&greeting[HEADER..]) {
            return Err(DriverError::TlsNotSupported.into());
        }
        let mut packet = read_packet(driver)?;
        packet[HEADER + 1] |= TLS_FLAG;
        let header = [REQUEST as u8, 0, 0, packet[NUMBER]];
        self.server.write_all(&[&header, &packet[HEADER..][..REQUEST]].concat())?;
        let mut server = SslStream::new(self.tls, self.server)?;
        server.connect().map_err(|cause| match server.ssl().verify_result() {
            X509VerifyResult::OK => format!("TLS failed: {cause}"),
            verdict => format!("TLS failed: the server's certificate is not trusted: {verdict}"),
        })?;

        // The driver has not counted the request, so its numbers are one behind until the end.
        loop {
            packet[NUMBER] = packet[NUMBER].wrapping_add(1);
            server.write_all(&packet)?;
            loop {
                let mut reply = read_packet(&mut server)?;
                reply[NUMBER] = reply[NUMBER].wrapping_sub(1);
                driver.write_all(&reply)?;
                match &reply[HEADER..] {
                    [OK, ..] => return Ok(Some(server)),
                    [ERROR, ..] => return Ok(None),
                    body if body == CACHED => {}
                    _ => break,
                }
            }
            packet = read_packet(driver)?;
        }
    }
}

/// One in DER, or any number in PEM.
fn certificates(file: &Path) -> Option<Vec<X509>> {
    let bytes = std::fs::read(file).ok()?;
    let all = X509::from_der(&bytes).map(|one| vec![one]).or_else(|_| X509::stack_from_pem(&bytes));
    all.ok().filter(|all| !all.is_empty())
}

/// After the server's version come an id, a nonce and a filler of 13 bytes, then its capabilities.
fn offers_tls(greeting: &[u8]) -> bool {
    let after_version = greeting.splitn(2, |&byte| byte == 0).nth(1);
    after_version.and_then(|rest| rest.get(14)).is_some_and(|flags| flags & TLS_FLAG != 0)
}

fn read_packet(from: &mut impl Read) -> Result<Vec<u8>> {
    let lost = |cause| format!("the connection was lost during the login ({cause})");
    let mut packet = vec![0; HEADER];
    from.read_exact(&mut packet).map_err(lost)?;
    packet.resize(HEADER + u32::from_le_bytes([packet[0], packet[1], packet[2], 0]) as usize, 0);
    from.read_exact(&mut packet[HEADER..]).map_err(lost)?;
    Ok(packet)
}

/// Writes may block, because the two sides take turns to speak.
fn carry(mut driver: UnixStream, mut server: SslStream<TcpStream>) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        // What arrives may be a part of a record, or no data at all, so this read must not block.
        server.get_ref().set_nonblocking(true)?;
        loop {
            match server.read(&mut buffer) {
                Ok(0) => return Ok(()),
                Ok(length) => driver.write_all(&buffer[..length])?,
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) => return Err(error),
            }
        }
        server.get_ref().set_nonblocking(false)?;
        if let [true, _] = await_input([driver.as_raw_fd(), server.get_ref().as_raw_fd()])? {
            let length = driver.read(&mut buffer)?;
            if length == 0 {
                return Ok(());
            }
            if server.write_all(&buffer[..length]).is_err() {
                // The server may have said why it hung up.
                return io::copy(&mut server, &mut driver).map(drop);
            }
        }
    }
}

/// Which of the sockets can be read or have closed. Neither, after a signal.
fn await_input(sockets: [RawFd; 2]) -> io::Result<[bool; 2]> {
    let mut polled = sockets.map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
    // SAFETY: the pointer and the count describe `polled`.
    let ready = unsafe { libc::poll(polled.as_mut_ptr(), 2, -1) };
    match io::Error::last_os_error() {
        error if ready < 0 && error.kind() != ErrorKind::Interrupted => Err(error),
        _ => Ok(polled.map(|socket| socket.revents != 0)),
    }
}
