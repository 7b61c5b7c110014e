//! A database's URL, which is never printed with its password or parameters.

use std::collections::BTreeMap;
use std::fmt;

use percent_encoding::percent_decode_str;
use tabdelta_core::{Error, Result};

use crate::dialect::Dialect;

/// A database, and perhaps a table or a query in it.
#[derive(Clone)]
pub struct Address {
    pub(crate) dialect: Dialect,
    pub(crate) user: Option<String>,
    pub(crate) password: Option<String>,
    pub(crate) host: Option<String>,
    pub(crate) port: Option<u16>,
    /// For SQLite, the file's path.
    pub(crate) database: Option<String>,
    pub(crate) parameters: BTreeMap<String, String>,
    pub(crate) table: Option<TableName>,
    pub(crate) query: Option<String>,
    pub(crate) shown: String,
}

/// A table's name as it was typed.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TableName {
    pub schema: Option<String>,
    pub name: String,
}

impl Address {
    /// Parses `postgresql://user@host:port/database#schema.table`, the same with `mysql://` or
    /// `mariadb://`, or `sqlite://path#table`.
    pub fn parse(url: &str) -> Result<Address> {
        Self::try_parse(url).map_err(|why| {
            Error::InvalidOptions(format!("a database's address is not valid: {why}"))
        })
    }

    fn try_parse(url: &str) -> Result<Address, &'static str> {
        let (scheme, rest) =
            url.split_once("://").ok_or("it must be a URL, such as sqlite://dw.db#orders")?;
        let dialect = match &*scheme.to_ascii_lowercase() {
            "postgresql" | "postgres" => Dialect::Postgres,
            "mysql" | "mariadb" => Dialect::MySql,
            "sqlite" => Dialect::Sqlite,
            _ => return Err("it must start with postgresql://, mysql://, mariadb:// or sqlite://"),
        };
        let (location, fragment) = split_off(rest, '#');
        let mut address = Address {
            dialect,
            user: None,
            password: None,
            host: None,
            port: None,
            database: None,
            parameters: BTreeMap::new(),
            table: None,
            query: None,
            shown: url.into(),
        };
        if dialect == Dialect::Sqlite {
            address.database = Some(decoded(location)?.ok_or("it names no file")?);
        } else {
            let (authority, tail) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
            // Otherwise the end of such a password would be shown as a database or a table.
            if tail.contains('@') {
                return Err("write / ? # and @ in a password or a name as %2F, %3F, %23 and %40");
            }
            let (path, parameters) = split_off(&location[authority.len()..], '?');
            let (login, server) = authority.rsplit_once('@').unwrap_or(("", authority));
            let (user, password) = split_off(login, ':');
            // A list of servers stays whole, for the backend to take apart.
            let has_port = !server.ends_with(']') && !server.contains(',');
            let (host, port) = server.rsplit_once(':').filter(|_| has_port).unwrap_or((server, ""));
            address.port = (!port.is_empty())
                .then(|| port.parse())
                .transpose()
                .map_err(|_| "its port must be a number")?;
            (address.user, address.password) = (decoded(user)?, decoded(password)?);
            address.host = decoded(host.trim_matches(['[', ']']))?;
            address.database = decoded(path.trim_start_matches('/'))?;
            for parameter in parameters.split('&').filter(|parameter| !parameter.is_empty()) {
                let (name, value) =
                    parameter.split_once('=').ok_or("each parameter must be name=value")?;
                address.parameters.insert(name.into(), decoded(value)?.unwrap_or_default());
            }
            let [at, hash] = [(user, "@"), (fragment, "#")]
                .map(|(part, mark)| if part.is_empty() { "" } else { mark });
            address.shown = format!("{scheme}://{user}{at}{server}{path}{hash}{fragment}");
        }
        address.table =
            decoded(fragment)?.map(|name| TableName::parse(&name, dialect)).transpose()?;
        Ok(address)
    }

    /// Whether it names a table after `#`.
    pub fn has_table(&self) -> bool {
        self.table.is_some()
    }

    /// The result of a query, in place of a table.
    pub fn with_query(self, query: &str) -> Result<Address> {
        if self.has_table() {
            return Err(Error::InvalidOptions(format!(
                "{self} names a table, so it can't have a query too"
            )));
        }
        let query =
            Some(query.trim_end_matches(|last: char| last == ';' || last.is_whitespace()).into());
        Ok(Address { query, shown: format!("a query on {}", self.shown), ..self })
    }

    /// Its query, to follow FROM. The line break ends a comment at the query's end.
    pub(crate) fn query_as_table(&self) -> Option<String> {
        self.query.as_ref().map(|query| format!("({query}\n) t"))
    }

    pub(crate) fn refuse_unknown_parameters(&self, known: &[&str]) -> Result<(), String> {
        match self.parameters.keys().all(|name| known.contains(&name.as_str())) {
            true => Ok(()),
            false => {
                Err(format!("the URL has a parameter that is not one of {}", known.join(", ")))
            }
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}

impl TableName {
    fn parse(text: &str, dialect: Dialect) -> Result<TableName, &'static str> {
        let (mut parts, mut quoted) = (vec![String::new()], false);
        let mut characters = text.chars().peekable();
        while let Some(character) = characters.next() {
            match character {
                '"' if !quoted || characters.next_if_eq(&'"').is_none() => quoted = !quoted,
                '.' if !quoted && dialect != Dialect::Sqlite => parts.push(String::new()),
                _ => parts.last_mut().into_iter().for_each(|part| part.push(character)),
            }
        }
        match (parts.pop(), parts.pop()) {
            (Some(name), schema) if !quoted && !name.is_empty() && parts.is_empty() => {
                Ok(TableName { schema, name })
            }
            _ => Err(
                "its table must be name or schema.name, with double quotes around a name that has a dot",
            ),
        }
    }
}

fn split_off(text: &str, mark: char) -> (&str, &str) {
    text.split_once(mark).unwrap_or((text, ""))
}

fn decoded(text: &str) -> Result<Option<String>, &'static str> {
    let text =
        percent_decode_str(text).decode_utf8().map_err(|_| "its percent escapes are not UTF-8")?;
    Ok((!text.is_empty()).then(|| text.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_part_is_found_and_no_secret_is_shown() {
        let address =
            Address::parse(r#"postgres://etl:p%40s@s:w@[::1]:5433/d%20w?password=x#stage."a.""b""#)
                .unwrap();
        let parts = [&address.user, &address.password, &address.host, &address.database]
            .map(|part| part.as_deref().unwrap());
        assert_eq!((parts, address.port), (["etl", "p@s@s:w", "::1", "d w"], Some(5433)));
        assert_eq!(
            address.table,
            Some(TableName { schema: Some("stage".into()), name: "a.\"b".into() })
        );
        assert_eq!(address.to_string(), r#"postgres://etl@[::1]:5433/d%20w#stage."a.""b""#);
    }

    #[test]
    fn an_address_that_is_refused_is_not_repeated() {
        for url in [
            "postgres://u:12#secret@h/d#t",
            "mysql://u:12/secret@h/d",
            "oracle://u:secret@h",
            "postgres://u:secret/d",
        ] {
            assert!(!Address::parse(url).err().unwrap().to_string().contains("secret"), "{url}");
        }
    }
}
