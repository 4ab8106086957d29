//! COPY's options.

use twill_syntax::ast::{NamedOption, OptionValue};
use twill_types::{Encoding, Error, Result, bail, error};

use crate::command::option_flag;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Header {
    None,
    Present,
    /// It must name the columns.
    Match,
}

pub(super) struct Format {
    pub csv: bool,
    pub binary: bool,
    pub delimiter: u8,
    pub quote: u8,
    pub escape: u8,
    pub null: String,
    /// What stands for a column's default.
    pub default: Option<String>,
    pub header: Header,
    pub encoding: Encoding,
    /// How many lines may be skipped for a value that is not of its column's type.
    pub most_skipped: u64,
    /// By place among the copied columns.
    pub force_quote: Vec<bool>,
    pub force_not_null: Vec<bool>,
    pub force_null: Vec<bool>,
}

fn text_of(option: &NamedOption) -> Result<&str> {
    match &option.value {
        OptionValue::Text(text) => Ok(text),
        _ => Err(error!(SYNTAX_ERROR, "{} requires a parameter", option.name).at(option.name.offset)),
    }
}

fn byte_of(option: &NamedOption) -> Result<u8> {
    match text_of(option)?.as_bytes() {
        [b'\r' | b'\n'] => {
            bail!(INVALID_PARAMETER_VALUE, "COPY {} cannot be newline or carriage return", option.name)
        }
        [byte] => Ok(*byte),
        _ => bail!(FEATURE_NOT_SUPPORTED, "COPY {} must be a single one-byte character", option.name),
    }
}

fn chosen_columns(option: &NamedOption, columns: &[&str]) -> Result<Vec<bool>> {
    match &option.value {
        OptionValue::Star => Ok(vec![true; columns.len()]),
        OptionValue::List(names) => match names.iter().find(|name| !columns.contains(&name.text.as_str())) {
            Some(name) => bail!(
                INVALID_COLUMN_REFERENCE,
                "{} column \"{name}\" not referenced by COPY",
                option.name.text.to_uppercase()
            ),
            None => Ok(columns.iter().map(|column| names.iter().any(|name| name.text == *column)).collect()),
        },
        _ => bail!(
            INVALID_PARAMETER_VALUE,
            "argument to option \"{}\" must be a list of column names",
            option.name
        ),
    }
}

impl Format {
    pub fn new(options: &[NamedOption], columns: &[&str], reading: bool, encoding: Encoding) -> Result<Self> {
        let named = |name: &str| options.iter().find(|option| option.name.text == name);
        let csv = match named("format").map(text_of).transpose()? {
            None | Some("text" | "binary") => false,
            Some("csv") => true,

            Some(other) => bail!(INVALID_PARAMETER_VALUE, "COPY format \"{other}\" not recognized"),
        };
        let quote = named("quote").map_or(Ok(b'"'), byte_of)?;
        let mut format = Self {
            csv,
            binary: named("format").map(text_of).transpose()? == Some("binary"),
            delimiter: if csv { b',' } else { b'\t' },
            quote,
            escape: quote,
            null: if csv { "" } else { "\\N" }.to_owned(),
            default: None,
            header: Header::None,
            encoding,
            most_skipped: 0,
            force_quote: Vec::new(),
            force_not_null: Vec::new(),
            force_null: Vec::new(),
        };
        for (place, option) in options.iter().enumerate() {
            if options[..place].iter().any(|earlier| earlier.name.text == option.name.text) {
                return Err(error!(SYNTAX_ERROR, "conflicting or redundant options").at(option.name.offset));
            }
            format.apply(option, columns, reading)?;
        }
        if let Some(limit) = named("reject_limit") {
            let most = text_of(limit)?.parse().ok().filter(|most| *most > 0 && format.most_skipped > 0);
            format.most_skipped = most.ok_or_else(|| {
                error!(
                    INVALID_PARAMETER_VALUE,
                    "COPY REJECT_LIMIT must be above zero, and needs ON_ERROR ignore"
                )
            })?;
        }
        if format.binary && format.encoding != Encoding::UTF8 {
            return Err(Error::unsupported("binary COPY in an encoding other than UTF8"));
        }
        format.check().map(|()| format)
    }

    fn apply(&mut self, option: &NamedOption, columns: &[&str], reading: bool) -> Result<()> {
        let name = option.name.text.as_str();
        let is =
            |word: &str| text_of(option).is_ok_and(|text| text.replace('-', "").eq_ignore_ascii_case(word));
        match name {
            "quote" | "escape" | "force_quote" | "force_not_null" | "force_null" if !self.csv => {
                bail!(FEATURE_NOT_SUPPORTED, "COPY {} requires CSV mode", name.to_uppercase())
            }
            "delimiter" | "null" | "default" if self.binary => {
                bail!(SYNTAX_ERROR, "cannot specify {} in BINARY mode", name.to_uppercase())
            }
            "header" if self.binary && !is("false") && !is("off") => {
                bail!(FEATURE_NOT_SUPPORTED, "cannot specify HEADER in BINARY mode")
            }
            "format" | "quote" => {}
            "delimiter" => self.delimiter = byte_of(option)?,
            "escape" => self.escape = byte_of(option)?,
            "null" => text_of(option)?.clone_into(&mut self.null),
            "header" if is("match") && reading => self.header = Header::Match,
            "header" => self.header = if option_flag(option)? { Header::Present } else { Header::None },
            "force_quote" if !reading => self.force_quote = chosen_columns(option, columns)?,
            "force_not_null" if reading => self.force_not_null = chosen_columns(option, columns)?,
            "force_null" if reading => self.force_null = chosen_columns(option, columns)?,
            // Rows never need freezing here.
            "freeze" => drop(option_flag(option)?),
            "encoding" => self.encoding = Encoding::named(text_of(option)?)?,
            "default" if reading => self.default = Some(text_of(option)?.to_owned()),
            "on_error" if is("stop") => {}
            "on_error" if is("ignore") && reading && !self.binary => self.most_skipped = u64::MAX,
            "log_verbosity" if is("default") || is("silent") || is("verbose") => {}
            "reject_limit" => {}
            "force_quote" | "force_not_null" | "force_null" | "on_error" | "default" | "log_verbosity" => {
                return Err(Error::unsupported(format!("this use of COPY's {name} option")));
            }
            _ => return Err(error!(SYNTAX_ERROR, "option \"{name}\" not recognized").at(option.name.offset)),
        }
        Ok(())
    }

    fn check(&self) -> Result<()> {
        let in_null = |byte| self.null.as_bytes().contains(&byte);
        let problem = match () {
            () if in_null(b'\r') || in_null(b'\n') => {
                "COPY null representation cannot use newline or carriage return"
            }
            () if in_null(self.delimiter) => {
                "COPY delimiter character must not appear in the NULL specification"
            }
            () if self.csv && self.delimiter == self.quote => "COPY delimiter and quote must be different",
            () if self.csv && in_null(self.quote) => {
                "CSV quote character must not appear in the NULL specification"
            }
            () if !self.csv && matches!(self.delimiter, b'\\' | b'.' | b'a'..=b'z' | b'0'..=b'9') => {
                "COPY delimiter cannot be a backslash, period, letter or digit"
            }
            () => return Ok(()),
        };
        bail!(INVALID_PARAMETER_VALUE, "{problem}")
    }
}
