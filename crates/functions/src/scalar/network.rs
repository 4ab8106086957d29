//! Functions and operators on `inet` and `cidr`.

use twill_types::{Error, Network, Result, Type, bail, error};

use crate::Function;
use crate::define::{Cidr, define};

pub fn functions() -> Vec<Function> {
    define! {
        "<<="(a: Network, b: Network) -> bool = b.contains(a);
        ">>="(a: Network, b: Network) -> bool = a.contains(b);
        "<<"(a: Network, b: Network) -> bool = b.contains(a) && a.prefix > b.prefix;
        ">>"(a: Network, b: Network) -> bool = a.contains(b) && a.prefix < b.prefix;
        "&&"(a: Network, b: Network) -> bool = a.contains(b) || b.contains(a);
        "+"(a: Network, step: i64) -> Network = moved(a, step.into())?;
        "+"(step: i64, a: Network) -> Network = moved(a, step.into())?;
        "~"(a: Network) -> Network = Network { address: a.address ^ highest(a), ..a };
        "&"(a: Network, b: Network) -> Network = Network { address: a.address & b.address, ..longer(a, b)? };
        "|"(a: Network, b: Network) -> Network = Network { address: a.address | b.address, ..longer(a, b)? };
        "inet_merge"(a: Network, b: Network) -> Cidr = {
            let unused = 128 - longer(a, b)?.width;
            let shared = (a.address ^ b.address).leading_zeros() as u8 - unused;
            Cidr(Network { prefix: shared.min(a.prefix).min(b.prefix), ..a }.network())
        };
        "abbrev"(a: Network) -> String = a.text(Type::Inet);
        "abbrev"(a: Cidr) -> String = abbreviated(a.0);
        "-"(a: Network, step: i64) -> Network = moved(a, -i128::from(step))?;
        "-"(a: Network, b: Network) -> i64 = {
            if a.width != b.width {
                bail!(INVALID_PARAMETER_VALUE, "cannot subtract inet values of different sizes");
            }
            i64::try_from(a.address.wrapping_sub(b.address) as i128).map_err(|_| Error::out_of_range(Type::Int8))?
        };
        "host"(a: Network) -> String = a.host();
        "family"(a: Network) -> i32 = if a.width == 32 { 4 } else { 6 };
        "masklen"(a: Network) -> i32 = a.prefix.into();
        "network"(a: Network) -> Cidr = Cidr(a.network());
        "broadcast"(a: Network) -> Network = Network { address: a.address | a.host_mask(), ..a };
        "hostmask"(a: Network) -> Network = Network { address: a.host_mask(), prefix: a.width, ..a };
        "netmask"(a: Network) -> Network = Network { address: highest(a) ^ a.host_mask(), prefix: a.width, ..a };
        "set_masklen"(a: Network, prefix: i32) -> Network = with_prefix(a, prefix)?;
        "set_masklen"(a: Cidr, prefix: i32) -> Cidr = Cidr(with_prefix(a.0, prefix)?.network());
        "inet_same_family"(a: Network, b: Network) -> bool = a.width == b.width;
    }
}

/// The one with the longer prefix, of two in one family.
fn longer(a: Network, b: Network) -> Result<Network> {
    if a.width != b.width {
        bail!(INVALID_PARAMETER_VALUE, "cannot combine inet values of different sizes");
    }
    Ok(if a.prefix < b.prefix { b } else { a })
}

/// Without the parts that lie wholly after the prefix.
fn abbreviated(own: Network) -> String {
    let prefix = usize::from(own.prefix);
    if own.width == 32 {
        let host = own.host();
        return format!(
            "{}/{prefix}",
            host.split('.').take(prefix.div_ceil(8).max(1)).collect::<Vec<_>>().join(".")
        );
    }
    let count = if prefix == 0 { 0 } else { prefix.div_ceil(16).max(2) };
    let kept = &std::net::Ipv6Addr::from(own.address).segments()[..count];
    match own.host().strip_suffix("::") {
        Some(head) if kept.last().is_some_and(|last| *last != 0) => format!("{head}/{prefix}"),
        _ => own.text(Type::Cidr),
    }
}

fn highest(own: Network) -> u128 {
    Network { prefix: 0, ..own }.host_mask()
}

fn moved(own: Network, step: i128) -> Result<Network> {
    let address = own.address.checked_add_signed(step).filter(|address| *address <= highest(own));
    Ok(Network {
        address: address.ok_or_else(|| error!(NUMERIC_OUT_OF_RANGE, "result is out of range"))?,
        ..own
    })
}

fn with_prefix(own: Network, prefix: i32) -> Result<Network> {
    match u8::try_from(if prefix == -1 { own.width.into() } else { prefix }) {
        Ok(prefix) if prefix <= own.width => Ok(Network { prefix, ..own }),
        _ => bail!(INVALID_PARAMETER_VALUE, "invalid mask length: {prefix}"),
    }
}
