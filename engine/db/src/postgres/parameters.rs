//! libpq's parameters: what each may be, and where its value comes from.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::service;
use crate::Result;
use crate::address::Address;

enum Accepts {
    Anything,
    Integer,
    OneOf(&'static [&'static str]),
    /// Only the values that ask for nothing we lack, which is named.
    Only(&'static [&'static str], &'static str),
}
use Accepts::*;

const TLS_VERSIONS: Accepts = OneOf(&["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"]);
const NO_OAUTH: Accepts = Only(&[], "tabdelta can't log in with OAuth");
const NO_SCRAM_KEYS: Accepts = Only(&[], "tabdelta needs the password itself");

/// Every parameter of PostgreSQL 18's libpq, its variable if it has one, and its values.
#[rustfmt::skip]
const PARAMETERS: &[(&str, &str, Accepts)] = &[
    ("service", "PGSERVICE", Anything),
    ("host", "PGHOST", Anything),
    ("hostaddr", "PGHOSTADDR", Anything),
    ("port", "PGPORT", Anything),
    ("dbname", "PGDATABASE", Anything),
    ("target_session_attrs", "PGTARGETSESSIONATTRS",
        OneOf(&["any", "read-write", "read-only", "primary", "standby", "prefer-standby"])),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS", OneOf(&["disable", "random"])),

    ("user", "PGUSER", Anything),
    ("password", "PGPASSWORD", Anything),
    ("passfile", "PGPASSFILE", Anything),
    ("channel_binding", "PGCHANNELBINDING", OneOf(&["disable", "prefer", "require"])),
    ("require_auth", "PGREQUIREAUTH", Anything),
    ("requirepeer", "PGREQUIREPEER", Anything),
    ("scram_client_key", "", NO_SCRAM_KEYS),
    ("scram_server_key", "", NO_SCRAM_KEYS),
    ("oauth_issuer", "", NO_OAUTH),
    ("oauth_client_id", "", NO_OAUTH),
    ("oauth_client_secret", "", NO_OAUTH),
    ("oauth_scope", "", NO_OAUTH),

    ("options", "PGOPTIONS", Anything),
    ("application_name", "PGAPPNAME", Anything),
    ("fallback_application_name", "", Anything),
    ("client_encoding", "PGCLIENTENCODING",
        Only(&["UTF8", "UTF-8", "unicode", "auto"], "tabdelta always speaks UTF-8")),
    ("replication", "", Only(&["0", "false", "off", "no"], "tabdelta needs an ordinary session")),
    ("min_protocol_version", "PGMINPROTOCOLVERSION", Only(&["3.0"], "tabdelta speaks protocol 3.0")),
    ("max_protocol_version", "PGMAXPROTOCOLVERSION", OneOf(&["3.0", "3.2", "latest"])),

    ("connect_timeout", "PGCONNECT_TIMEOUT", Integer),
    ("keepalives", "", Integer),
    ("keepalives_idle", "", Integer),
    ("keepalives_interval", "", Integer),
    ("keepalives_count", "", Integer),
    ("tcp_user_timeout", "", Integer),

    ("sslmode", "PGSSLMODE",
        OneOf(&["disable", "allow", "prefer", "require", "verify-ca", "verify-full"])),
    ("sslnegotiation", "PGSSLNEGOTIATION", OneOf(&["postgres", "direct"])),
    ("sslrootcert", "PGSSLROOTCERT", Anything),
    ("sslcrl", "PGSSLCRL", Anything),
    ("sslcrldir", "PGSSLCRLDIR", Anything),
    ("sslcert", "PGSSLCERT", Anything),
    ("sslkey", "PGSSLKEY", Anything),
    ("sslpassword", "", Anything),
    ("sslcertmode", "PGSSLCERTMODE",
        Only(&["disable", "allow"], "tabdelta can't tell whether the server asked for a certificate")),
    ("sslsni", "PGSSLSNI", OneOf(&["0", "1"])),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION", TLS_VERSIONS),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION", TLS_VERSIONS),
    ("sslkeylogfile", "", Only(&[], "tabdelta does not write out TLS keys")),
    // Servers have ignored this wish since version 14.
    ("sslcompression", "PGSSLCOMPRESSION", OneOf(&["0", "1"])),

    ("gssencmode", "PGGSSENCMODE", Only(&["disable", "prefer"], "tabdelta has no GSSAPI")),
    // These matter only to a server that asks for GSSAPI, and such a login fails anyway.
    ("krbsrvname", "PGKRBSRVNAME", Anything),
    ("gsslib", "PGGSSLIB", Anything),
    ("gssdelegation", "PGGSSDELEGATION", Anything),
];

/// The checked value of each parameter that has one.
#[derive(Clone, Default)]
pub(super) struct Parameters(BTreeMap<&'static str, String>);

impl Parameters {
    /// The first value wins: from the URL's parameters, its other parts, the service, the variables.
    pub fn gather(address: &Address) -> Result<Parameters> {
        let mut all = Parameters::default();
        // A stray `&` in a password would make its end the name of a parameter.
        let hides_names = address.parameters.keys().any(|name| name.ends_with("password"));
        // In reverse, so that sslmode comes before its older spellings.
        for (name, value) in address.parameters.iter().rev() {
            let (name, value) = match (name.as_str(), value.as_str()) {
                ("ssl", "true") | ("requiressl", "1") => ("sslmode", "require"),
                ("requiressl", "0") => ("sslmode", "prefer"),
                other => other,
            };
            if !all.offer(name, value, name)? {
                let name = if hides_names { String::new() } else { format!(", {name:?},") };
                return Err(
                    format!("the URL has a parameter{name} that libpq does not know").into()
                );
            }
        }
        let (host, port) = hosts_and_ports(address);
        let (user, password) = (address.user.clone(), address.password.clone());
        for (name, value) in [
            ("host", host),
            ("port", port),
            ("user", user),
            ("password", password),
            ("dbname", address.database.clone()),
        ] {
            value.map(|value| all.offer(name, &value, name)).transpose()?;
        }
        let service = all.0.get("service").cloned().or_else(|| std::env::var("PGSERVICE").ok());
        if let Some(service) = service.filter(|service| !service.is_empty()) {
            for service::Line { name, value, place } in service::find(&service)? {
                if !all.offer(&name, &value, &format!("{name} ({place})"))? {
                    return Err(format!("{place} has a parameter that libpq does not know").into());
                }
            }
        }
        for (name, variable, _) in PARAMETERS.iter().filter(|row| !row.1.is_empty()) {
            if let Some(value) = std::env::var_os(variable) {
                let value = value.to_str().ok_or_else(|| format!("{variable} is not UTF-8"))?;
                all.offer(name, value, variable)?;
            }
        }
        if std::env::var("PGREQUIRESSL").is_ok_and(|value| value.starts_with('1')) {
            all.offer("sslmode", "require", "PGREQUIRESSL")?;
        }
        Ok(all)
    }

    /// Keeps the value unless there is one already. Returns `false` for an unknown name.
    /// Messages call it `origin`, and never repeat the value, which may be a secret.
    fn offer(&mut self, name: &str, value: &str, origin: &str) -> Result<bool> {
        let Some((name, _, accepts)) = PARAMETERS.iter().find(|row| row.0 == name) else {
            return Ok(false);
        };
        if self.0.contains_key(name) {
            return Ok(true);
        }
        let among = |known: &[&'static str]| {
            known.iter().copied().find(|known| known.eq_ignore_ascii_case(value))
        };
        let value = match accepts {
            // An empty value stands for the default, and hides those of later sources.
            _ if value.is_empty() => value,
            Anything => value,
            Integer if value.trim().parse::<i32>().is_ok() => value.trim(),
            Integer => return Err(format!("{origin} must be a whole number").into()),
            OneOf(known) => among(known)
                .ok_or_else(|| format!("{origin} must be one of {}", known.join(", ")))?,
            Only([], why) => return Err(format!("{origin} is not supported: {why}").into()),
            Only(known, why) => among(known)
                .ok_or_else(|| format!("{origin} can only be {}: {why}", known.join(" or ")))?,
        };
        self.0.insert(name, value.into());
        Ok(true)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        debug_assert!(PARAMETERS.iter().any(|row| row.0 == name), "{name}");
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// A number, where a negative one counts as zero.
    pub fn number(&self, name: &str) -> Option<u32> {
        self.get(name).map(|number| number.parse().unwrap_or(0))
    }

    /// The items of a value that has commas.
    pub fn list(&self, name: &str) -> Vec<&str> {
        self.get(name).map_or(Vec::new(), |list| list.split(',').collect())
    }

    /// A file that was named, or else its usual one in the home folder if that exists.
    pub fn file(&self, name: &str, in_home: &str) -> Option<PathBuf> {
        let usual = || Some(std::env::home_dir()?.join(in_home)).filter(|path| path.exists());
        self.get(name).map(PathBuf::from).or_else(usual)
    }
}

/// Turns a URL's `a:1,b:2` into the lists `a,b` and `1,2`.
fn hosts_and_ports(address: &Address) -> (Option<String>, Option<String>) {
    let Some(list) = address.host.as_ref().filter(|host| host.contains(',')) else {
        return (address.host.clone(), address.port.map(|port| port.to_string()));
    };
    let (hosts, ports): (Vec<&str>, Vec<&str>) = list
        .split(',')
        .map(|server| {
            let is_plain = |(_, port): &(&str, &str)| !port.contains(':');
            let parts = server.split_once("]:").or(server.split_once(':').filter(is_plain));
            let (host, port) = parts.unwrap_or((server, ""));
            (host.trim_matches(['[', ']']), port)
        })
        .unzip();
    (Some(hosts.join(",")), Some(ports.join(",")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_may_list_several_servers() {
        for (servers, hosts, ports) in [
            ("a:1,b:2", "a,b", "1,2"),
            ("a:1,b", "a,b", "1,"),
            ("[::1]:1,b,[::2]", "::1,b,::2", "1,,"),
            ("[::1],%2Ftmp:2", "::1,/tmp", ",2"),
        ] {
            let address = Address::parse(&format!("postgresql://{servers}/d")).unwrap();
            assert_eq!(hosts_and_ports(&address), (Some(hosts.into()), Some(ports.into())));
        }
    }
}
