//! `inet` and `cidr`, held as bytes that sort as they do: the width, the network, the prefix and the address.

use std::net::{Ipv4Addr, Ipv6Addr};

use crate::text::invalid_syntax;
use crate::{Result, Type, Value, bail};

#[derive(Clone, Copy, Debug)]
pub struct Network {
    /// 32 or 128 bits.
    pub width: u8,
    pub prefix: u8,
    pub address: u128,
}

impl Network {
    pub fn of(value: &Value) -> Self {
        let bytes = value.as_bytes();
        Self { width: bytes[0], prefix: bytes[17], address: big_endian(&bytes[18..]) }
    }

    pub fn to_value(self) -> Value {
        let parts = [
            &[self.width][..],
            &self.network().address.to_be_bytes(),
            &[self.prefix],
            &self.address.to_be_bytes(),
        ];
        Value::Bytes(parts.concat().into())
    }

    pub fn host_mask(self) -> u128 {
        u128::MAX.checked_shr(128 - u32::from(self.width - self.prefix)).unwrap_or(0)
    }

    #[must_use]
    pub fn network(self) -> Self {
        Self { address: self.address & !self.host_mask(), ..self }
    }

    pub fn contains(self, other: Self) -> bool {
        self.width == other.width
            && self.prefix <= other.prefix
            && (self.address ^ other.address) & !self.host_mask() == 0
    }

    pub fn host(self) -> String {
        match self.width {
            32 => Ipv4Addr::from(self.address as u32).to_string(),
            _ if self.address >> 32 == 0 && self.address >> 16 != 0 => {
                format!("::{}", Ipv4Addr::from(self.address as u32))
            }
            _ => Ipv6Addr::from(self.address).to_string(),
        }
    }

    /// An `inet` leaves out the prefix of a single host.
    pub fn text(self, ty: Type) -> String {
        if ty == Type::Inet && self.prefix == self.width {
            self.host()
        } else {
            format!("{}/{}", self.host(), self.prefix)
        }
    }

    pub(crate) fn parse(text: &str, ty: Type) -> Result<Value> {
        match Self::read(text, ty) {
            Some(own) if ty == Type::Cidr && own.address & own.host_mask() != 0 => {
                bail!(INVALID_TEXT, "invalid cidr value: \"{text}\"")
            }
            found => found.map(Self::to_value).ok_or_else(|| invalid_syntax(ty, text)),
        }
    }

    fn read(text: &str, ty: Type) -> Option<Self> {
        let byte = |digits: &str| digits.parse::<u8>().ok().filter(|_| !digits.starts_with('+'));
        let (host, prefix) = match text.split_once('/') {
            Some((host, prefix)) => (host, Some(byte(prefix)?)),
            None => (text, None),
        };
        if host.contains(':') {
            let prefix = Some(prefix.unwrap_or(128)).filter(|prefix| *prefix <= 128)?;
            return Some(Self { width: 128, prefix, address: host.parse::<Ipv6Addr>().ok()?.into() });
        }
        let octets: Vec<_> = host.split('.').map(byte).collect::<Option<_>>()?;
        let given = u8::try_from(octets.len() * 8).ok().filter(|bits| *bits <= 32)?;
        // A short `cidr` takes its prefix from its old address class.
        let prefix = match (prefix, octets[0]) {
            (Some(prefix), _) if ty == Type::Cidr || prefix / 8 <= given / 8 => prefix,
            (None, _) if given == 32 => 32,
            (None, 224) if ty == Type::Cidr && given == 8 => 4,
            (None, first) if ty == Type::Cidr => {
                given.max([8, 16, 24, 8, 32][first.leading_ones().min(4) as usize])
            }
            _ => return None,
        };
        (prefix <= 32).then(|| Self { width: 32, prefix, address: big_endian(&octets) << (32 - given) })
    }

    /// The family, the prefix, whether it is a `cidr`, the address's length and the address.
    pub(crate) fn write_binary(self, ty: Type, out: &mut Vec<u8>) {
        out.extend([
            if self.width == 32 { 2 } else { 3 },
            self.prefix,
            (ty == Type::Cidr).into(),
            self.width / 8,
        ]);
        out.extend_from_slice(&self.address.to_be_bytes()[usize::from(16 - self.width / 8)..]);
    }

    pub(crate) fn parse_binary(bytes: &[u8], ty: Type) -> Result<Value> {
        if let [2, prefix, _, length @ 4, address @ ..] | [3, prefix, _, length @ 16, address @ ..] = bytes
            && let own = (Self { width: length * 8, prefix: *prefix, address: big_endian(address) })
            && address.len() == usize::from(*length)
            && own.prefix <= own.width
            && (ty == Type::Inet || own.address & own.host_mask() == 0)
        {
            return Ok(own.to_value());
        }
        bail!(INVALID_BINARY, "invalid external \"{ty}\" value")
    }
}

fn big_endian(bytes: &[u8]) -> u128 {
    bytes.iter().fold(0, |bits, byte| bits << 8 | u128::from(*byte))
}
