//! Connects as libpq does: the URL, then the PG variables, then the password file.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use openssl::ssl::{SslConnector, SslFiletype, SslMethod, SslVerifyMode};
use openssl::x509::store::X509StoreBuilder;
use postgres::config::SslMode;
use postgres::{Client, Config};
use postgres_openssl::MakeTlsConnector;

use super::explain;
use crate::address::Address;
use crate::error::Result;

/// Each parameter that a URL may have, and the variable that stands in for it.
const PARAMETERS: [(&str, &str); 13] = [
    ("host", "PGHOST"),
    ("port", "PGPORT"),
    ("user", "PGUSER"),
    ("dbname", "PGDATABASE"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
];

const SOCKET_FOLDERS: [&str; 2] = ["/var/run/postgresql", "/tmp"];

struct Settings<'a>(&'a Address);

impl Settings<'_> {
    fn get(&self, name: &str, in_url: Option<String>) -> Option<String> {
        let variable =
            || std::env::var(PARAMETERS.iter().find(|(known, _)| *known == name)?.1).ok();
        self.0
            .parameters
            .get(name)
            .cloned()
            .or(in_url)
            .or_else(variable)
            .filter(|value| !value.is_empty())
    }

    /// A file that was named, or else its usual one in the home folder if that exists.
    fn file(&self, name: &str, in_home: &str) -> Option<PathBuf> {
        let usual = || Some(std::env::home_dir()?.join(in_home)).filter(|path| path.exists());
        self.get(name, None).map(PathBuf::from).or_else(usual)
    }
}

pub(super) fn connect(address: &Address) -> Result<Client> {
    address.refuse_unknown_parameters(&PARAMETERS.map(|(name, _)| name))?;
    let settings = Settings(address);
    let port: u16 = settings
        .get("port", address.port.map(|port| port.to_string()))
        .map_or(Ok(5432), |port| port.parse())
        .map_err(|_| "the port is not a number")?;
    let socket = || {
        SOCKET_FOLDERS
            .into_iter()
            .find(|folder| Path::new(&format!("{folder}/.s.PGSQL.{port}")).exists())
    };
    let host = settings
        .get("host", address.host.clone())
        .unwrap_or_else(|| socket().unwrap_or("localhost").into());
    let user = settings.get("user", address.user.clone()).or_else(|| std::env::var("USER").ok());
    let database = settings.get("dbname", address.database.clone()).or(user.clone());

    let mut config = Config::new();
    config.host(&host).port(port).keepalives_idle(Duration::from_secs(60));
    config.application_name(&settings.get("application_name", None).unwrap_or("tabdelta".into()));
    let timeout = settings
        .get("connect_timeout", None)
        .map_or(Ok(30), |seconds| seconds.parse())
        .map_err(|_| "connect_timeout is not a number")?;
    (timeout > 0).then(|| config.connect_timeout(Duration::from_secs(timeout)));
    settings.get("options", None).map(|options| config.options(&options));
    user.as_ref().map(|user| config.user(user));
    database.as_ref().map(|database| config.dbname(database));
    let from_file = || {
        let host = if SOCKET_FOLDERS.contains(&host.as_str()) { "localhost" } else { &host };
        let file = settings.file("passfile", ".pgpass")?;
        // As in libpq, a file that others can read is not trusted.
        let text = (file.metadata().ok()?.permissions().mode() & 0o077 == 0)
            .then(|| std::fs::read_to_string(file).ok())??;
        find_password(&text, [host, &port.to_string(), database.as_deref()?, user.as_deref()?])
    };
    settings
        .get("password", address.password.clone())
        .or_else(from_file)
        .map(|password| config.password(password));

    let root = settings.file("sslrootcert", ".postgresql/root.crt");
    let trusts_system = root.as_deref() == Some(Path::new("system"));
    let mode = settings
        .get("sslmode", None)
        .unwrap_or(if trusts_system { "verify-full" } else { "prefer" }.into());
    let attempts: &[SslMode] = match &*mode {
        _ if trusts_system && mode != "verify-full" => {
            return Err("sslrootcert=system needs sslmode=verify-full".into());
        }
        "disable" => &[SslMode::Disable],
        "allow" => &[SslMode::Disable, SslMode::Require],
        "prefer" => &[SslMode::Prefer, SslMode::Disable],
        "require" | "verify-ca" | "verify-full" if host.starts_with('/') => &[SslMode::Disable],
        "verify-ca" | "verify-full" if root.is_none() => {
            return Err(format!(
                "sslmode={mode} needs sslrootcert: a file of certificates, or system"
            )
            .into());
        }
        "require" | "verify-ca" | "verify-full" => &[SslMode::Require],
        _ => {
            return Err(
                "sslmode must be disable, allow, prefer, require, verify-ca or verify-full".into(),
            );
        }
    };
    let tls = tls(&settings, root.filter(|_| mode != "disable"), mode == "verify-full")?;
    let first = config.ssl_mode(attempts[0]).connect(tls.clone());
    let can_retry = |error: &postgres::Error| {
        !std::error::Error::source(error).is_some_and(|cause| cause.is::<std::io::Error>())
    };
    match (first, attempts.get(1)) {
        (Err(error), Some(&second)) if can_retry(&error) => {
            config.ssl_mode(second).connect(tls).map_err(|_| explain(error))
        }
        (outcome, _) => outcome.map_err(explain),
    }
}

/// With a root certificate the server's chain is verified, against that root alone.
fn tls(
    settings: &Settings<'_>,
    root: Option<PathBuf>,
    checks_host: bool,
) -> Result<MakeTlsConnector> {
    let mut builder = SslConnector::builder(SslMethod::tls_client())?;
    builder.set_cert_store(X509StoreBuilder::new()?.build());
    match root {
        None => builder.set_verify(SslVerifyMode::NONE),
        Some(root) if root == Path::new("system") => {
            builder.set_ca_file(
                openssl_probe::probe()
                    .cert_file
                    .ok_or("the system's root certificates were not found")?,
            )?;
        }
        Some(root) => builder
            .set_ca_file(&root)
            .map_err(|_| format!("no certificate can be read from {}", root.display()))?,
    }
    if let Some(certificate) = settings.file("sslcert", ".postgresql/postgresql.crt") {
        builder.set_certificate_chain_file(certificate)?;
        builder.set_private_key_file(
            settings.file("sslkey", ".postgresql/postgresql.key").ok_or("sslcert needs sslkey")?,
            SslFiletype::PEM,
        )?;
    }
    let mut connector = MakeTlsConnector::new(builder.build());
    connector.set_callback(move |connection, _| {
        connection.set_verify_hostname(checks_host);
        Ok(())
    });
    Ok(connector)
}

/// The first line of `host:port:database:user:password` that matches. `*` matches anything.
fn find_password(file: &str, wanted: [&str; 4]) -> Option<String> {
    file.lines().filter(|line| !line.starts_with('#')).find_map(|line| {
        let (mut fields, mut characters) = (vec![String::new()], line.chars());
        while let Some(character) = characters.next() {
            match character {
                ':' => fields.push(String::new()),
                '\\' => fields.last_mut()?.push(characters.next().unwrap_or('\\')),
                _ => fields.last_mut()?.push(character),
            }
        }
        fields
            .iter()
            .zip(wanted)
            .all(|(field, wanted)| field == "*" || field == wanted)
            .then(|| fields.get(4).cloned())?
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_first_matching_line_gives_the_password() {
        let file = "# note\ndw:5432:*:ann:wrong\n*:*:main:etl:a\\:b\\\\\n*:*:*:*:late";
        assert_eq!(super::find_password(file, ["dw", "5432", "main", "etl"]).unwrap(), "a:b\\");
    }
}
