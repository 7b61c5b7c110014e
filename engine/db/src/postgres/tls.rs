//! libpq's TLS modes, certificates and revocation lists, on OpenSSL.

use std::path::Path;

use openssl::pkey::{PKey, Private};
use openssl::ssl::{
    SslConnector, SslConnectorBuilder, SslFiletype, SslMethod, SslVerifyMode, SslVersion,
};
use openssl::x509::store::{X509Lookup, X509StoreBuilder};
use openssl::x509::verify::X509VerifyFlags;
use postgres_openssl::{MakeTlsConnector, set_postgresql_alpn};
use tokio_postgres::config::{SslMode, SslNegotiation};

use super::parameters::Parameters;
use super::settings::Server;
use crate::Result;

/// From old to new.
const VERSIONS: [(&str, SslVersion); 4] = [
    ("TLSv1", SslVersion::TLS1),
    ("TLSv1.1", SslVersion::TLS1_1),
    ("TLSv1.2", SslVersion::TLS1_2),
    ("TLSv1.3", SslVersion::TLS1_3),
];

/// How to secure a connection to one server.
#[derive(Clone)]
pub(super) struct Tls {
    pub mode: SslMode,
    /// What to try if the server turns down the first mode.
    pub fallback: Option<SslMode>,
    pub negotiation: SslNegotiation,
    pub connector: MakeTlsConnector,
}

impl Tls {
    pub fn new(parameters: &Parameters, server: &Server) -> Result<Tls> {
        let root = parameters.file("sslrootcert", ".postgresql/root.crt");
        let trusts_system = root.as_deref() == Some(Path::new("system"));
        let default = if trusts_system { "verify-full" } else { "prefer" };
        let name = parameters.get("sslmode").unwrap_or(default);
        let is_direct = parameters.get("sslnegotiation") == Some("direct");
        let (mode, fallback) = match name {
            _ if trusts_system && name != "verify-full" => {
                return Err("sslrootcert=system needs sslmode=verify-full".into());
            }
            "disable" | "allow" | "prefer" if is_direct => {
                return Err("sslnegotiation=direct needs sslmode=require or stricter".into());
            }
            _ if server.is_socket() => (SslMode::Disable, None),
            "disable" => (SslMode::Disable, None),
            "allow" => (SslMode::Disable, Some(SslMode::Require)),
            "prefer" => (SslMode::Prefer, Some(SslMode::Disable)),
            "verify-ca" | "verify-full" if root.is_none() => {
                return Err(format!(
                    "sslmode={name} needs sslrootcert: a file of certificates, or system"
                )
                .into());
            }
            _ => (SslMode::Require, None),
        };

        let mut builder = SslConnector::builder(SslMethod::tls_client())?;
        if (mode, fallback) != (SslMode::Disable, None) {
            builder.set_read_ahead(true);
            set_postgresql_alpn(&mut builder)?;
            limit_versions(&mut builder, parameters)?;
            trust(&mut builder, root.as_deref())?;
            check_revocations(&mut builder, parameters, root.as_deref())?;
            identify(&mut builder, parameters)?;
        }
        let (checks_host, names_host) =
            (name == "verify-full", parameters.get("sslsni") != Some("0"));
        let mut connector = MakeTlsConnector::new(builder.build());
        connector.set_callback(move |connection, _| {
            connection.set_verify_hostname(checks_host);
            connection.set_use_server_name_indication(names_host);
            Ok(())
        });
        let negotiation = if is_direct { SslNegotiation::Direct } else { SslNegotiation::Postgres };
        Ok(Tls { mode, fallback, negotiation, connector })
    }
}

fn limit_versions(builder: &mut SslConnectorBuilder, parameters: &Parameters) -> Result<()> {
    let rank = |name| VERSIONS.iter().position(|known| Some(known.0) == parameters.get(name));
    let oldest = rank("ssl_min_protocol_version").unwrap_or(2);
    let newest = rank("ssl_max_protocol_version");
    if newest.is_some_and(|newest| newest < oldest) {
        let oldest = VERSIONS[oldest].0;
        return Err(format!(
            "ssl_max_protocol_version is below ssl_min_protocol_version, {oldest}"
        )
        .into());
    }
    builder.set_min_proto_version(Some(VERSIONS[oldest].1))?;
    Ok(builder.set_max_proto_version(newest.map(|newest| VERSIONS[newest].1))?)
}

/// With a root certificate the server's chain is verified, against that root alone.
fn trust(builder: &mut SslConnectorBuilder, root: Option<&Path>) -> Result<()> {
    builder.set_cert_store(X509StoreBuilder::new()?.build());
    match root {
        None => builder.set_verify(SslVerifyMode::NONE),
        Some(root) if root == Path::new("system") => {
            let roots = openssl_probe::probe().cert_file;
            builder.set_ca_file(roots.ok_or("the system's root certificates were not found")?)?;
        }
        Some(root) => builder.set_ca_file(root).map_err(|_| unreadable("certificate", root))?,
    }
    Ok(())
}

/// libpq goes on without a list that it can't use, and so would accept a revoked certificate.
fn check_revocations(
    builder: &mut SslConnectorBuilder,
    parameters: &Parameters,
    root: Option<&Path>,
) -> Result<()> {
    let folder = parameters.get("sslcrldir");
    let file = match folder.is_none() && root.is_some_and(|root| root != Path::new("system")) {
        true => parameters.file("sslcrl", ".postgresql/root.crl"),
        false => parameters.get("sslcrl").map(Into::into),
    };
    if file.is_none() && folder.is_none() {
        return Ok(());
    }
    root.ok_or("sslcrl and sslcrldir need sslrootcert, since nothing is verified without it")?;
    let store = builder.cert_store_mut();
    if let Some(file) = file {
        let loaded = store.add_lookup(X509Lookup::file())?.load_crl_file(&file, SslFiletype::PEM);
        loaded.map_err(|_| unreadable("revocation list", &file))?;
    }
    if let Some(folder) = folder {
        store.add_lookup(X509Lookup::hash_dir())?.add_dir(folder, SslFiletype::PEM)?;
    }
    Ok(store.set_flags(X509VerifyFlags::CRL_CHECK | X509VerifyFlags::CRL_CHECK_ALL)?)
}

/// Offers the client's certificate, if there is one.
fn identify(builder: &mut SslConnectorBuilder, parameters: &Parameters) -> Result<()> {
    let certificate = parameters.file("sslcert", ".postgresql/postgresql.crt");
    let Some(certificate) =
        certificate.filter(|_| parameters.get("sslcertmode") != Some("disable"))
    else {
        return Ok(());
    };
    builder
        .set_certificate_chain_file(&certificate)
        .map_err(|_| unreadable("certificate", &certificate))?;
    let file =
        parameters.file("sslkey", ".postgresql/postgresql.key").ok_or("sslcert needs sslkey")?;
    let key = private_key(&file, parameters.get("sslpassword").unwrap_or_default())
        .ok_or_else(|| unreadable("key", &file) + "; an encrypted key needs its sslpassword")?;
    let fitted = builder.set_private_key(&key).and_then(|()| builder.check_private_key());
    Ok(fitted.map_err(|_| "sslkey is not the key of sslcert")?)
}

/// The callback keeps OpenSSL from asking for the password at the terminal.
fn private_key(file: &Path, password: &str) -> Option<PKey<Private>> {
    let bytes = std::fs::read(file).ok()?;
    let key = PKey::private_key_from_pem_callback(&bytes, |room| {
        let length = password.len().min(room.len());
        room[..length].copy_from_slice(&password.as_bytes()[..length]);
        Ok(length)
    });
    key.or_else(|_| PKey::private_key_from_der(&bytes)).ok()
}

fn unreadable(what: &str, file: &Path) -> String {
    format!("no {what} can be read from {}", file.display())
}
