//! Time zone abbreviations. Most mean one offset. The others mean what they meant in some zone at the time.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::LazyLock;

use super::zone::{fixed, instant, named};
use super::{is_summer_at, offset_at, to_utc};
use crate::{Result, TimeZone, error};

/// Each group is minutes east of Greenwich, then the abbreviations for that.
const STANDARD: &str = "-600 hst taht, -570 mart, -540 akst gamt, -480 pst, -420 mst, -360 cst galt, -300 act cot est pet, \
    -240 amt ast bot, -210 nft nst, -180 bra brt gft pmst uyt wgt, -120 fnt, -60 azot egt, 0 gmt uct ut \
    utc wet z zulu, 60 cet met mez wat, 120 eet ist sast, 180 eat fet, 210 irt, 240 mut ret sct, 270 \
    aft, 300 mvt pkt tft tjt uzt, 345 npt, 360 almt bdt btt xjt, 390 mmt, 420 cxt ict wast, 480 awst bnt \
    bort cct hkt myt pht, 525 acwst, 540 jayt jst kst pwt, 570 acst cast, 600 aest chut ddut ligt mpt \
    pgt trut yapt, 630 lhst, 660 pont vut, 720 fjt gilt mht nzst nzt tvt wakt wft, 765 chast, 780 tot";
const SUMMER: &str = "-480 akdt, -420 pdt, -360 mdt, -300 cdt, -240 edt, -180 adt clst pyst, -150 ndt, -120 brst pmdt uyst \
    wgst, -60 fnst, 0 azost egst, 60 bst wetdst, 120 bdst cest cetdst mest mesz metdst, 180 eest eetdst \
    idt, 240 msd, 300 must, 360 kgst pkst uzst yekst, 420 almst, 480 wadt, 540 awsst ulast wdt, 600 \
    kdt, 630 acdt acsst cadt sadt, 660 aedt aesst, 780 fjst nzdt, 825 chadt";
/// Here a zone takes the offset's place.
const SHIFTING: &str = "America/Argentina/Buenos_Aires art arst, America/Santiago clt, America/Guyana gyt, America/Asuncion \
    pyt, America/Caracas vet, Antarctica/Davis davt, Antarctica/Mawson mawt, Asia/Yerevan amst, \
    Asia/Anadyr anast anat, Asia/Baku azst azt, Asia/Tbilisi gest get, Asia/Irkutsk irkst irkt, \
    Asia/Bishkek kgt, Asia/Krasnoyarsk krast krat, Asia/Colombo lkt, Asia/Magadan magst magt, \
    Asia/Novosibirsk novst novt, Asia/Omsk omsst omst, Asia/Kamchatka petst pett, Asia/Singapore sgt, \
    Asia/Ashgabat tmt, Asia/Ulaanbaatar ulat, Asia/Vladivostok vlast vlat, Asia/Yakutsk yakst yakt, \
    Asia/Yekaterinburg yekt, Atlantic/Stanley fkst fkt, Australia/Lord_Howe lhdt, Europe/Moscow msk, \
    Europe/Volgograd volt, Indian/Chagos iot, Pacific/Rarotonga ckt, Pacific/Easter easst east, \
    Pacific/Kosrae kost, Pacific/Kiritimati lint, Pacific/Niue nut, Pacific/Fakaofo tkt";

/// Enough to reach any abbreviation that a zone has had.
const MAX_TRANSITIONS: usize = 400;
const MAX_LETTERS: usize = 10;
const REMEMBERED_WORDS: usize = 16;

#[derive(Clone, Copy)]
enum Meaning {
    /// Seconds east, and whether it is summer time.
    Fixed(i32, bool),
    Shifting(&'static str),
}

static MEANINGS: LazyLock<HashMap<&str, Meaning>> = LazyLock::new(|| {
    let mut all = HashMap::new();
    for (list, is_summer) in [(STANDARD, false), (SUMMER, true), (SHIFTING, false)] {
        for (head, words) in list.split(", ").filter_map(|group| group.split_once(' ')) {
            let meaning = head
                .parse()
                .map_or(Meaning::Shifting(head), |minutes: i32| Meaning::Fixed(minutes * 60, is_summer));
            all.extend(words.split(' ').map(|word| (word, meaning)));
        }
    }
    all
});

/// The offset that a zone last called by this abbreviation, or else first did later, and whether in summer.
fn usage(word: &str, zone: &TimeZone, utc: i64) -> Option<(i32, bool)> {
    let at = instant(utc);
    let earlier = zone.preceding(at).map(|change| change.timestamp() - jiff::SignedDuration::from_secs(1));
    let later = zone.following(at).take(MAX_TRANSITIONS).map(|change| change.timestamp());
    let mut periods = [at].into_iter().chain(earlier).chain(later).map(|at| zone.to_offset_info(at));
    let found = periods.find(|period| period.abbreviation().eq_ignore_ascii_case(word))?;
    Some((found.offset().seconds(), found.dst().is_dst()))
}

/// Abbreviations come before names. `utc` gives the time in question, if there is one.
fn find(name: &str, utc: impl FnOnce(&TimeZone) -> Option<i64>) -> Result<TimeZone> {
    let zone = match MEANINGS.get(name.to_ascii_lowercase().as_str()) {
        Some(Meaning::Fixed(seconds, _)) => fixed(*seconds),
        Some(Meaning::Shifting(home)) => named(home).and_then(|zone| {
            utc(&zone)
                .and_then(|utc| usage(name, &zone, utc))
                .map_or(Some(zone), |(seconds, _)| fixed(seconds))
        }),
        None => named(name),
    };
    zone.ok_or_else(|| error!(INVALID_PARAMETER_VALUE, "time zone \"{name}\" not recognized"))
}

/// The zone that a function's argument names.
pub fn zone_in_value(name: &str) -> Result<TimeZone> {
    find(name, |_| None)
}

pub fn zone_at_utc(name: &str, utc: i64) -> Result<TimeZone> {
    find(name, |_| Some(utc))
}

pub fn zone_at_local(name: &str, local: i64) -> Result<TimeZone> {
    find(name, |zone| to_utc(zone, local).ok())
}

/// In a timestamp's text the session's own abbreviations come first, so that its output reads back.
pub(super) fn zone_of_word(word: &str, session: &TimeZone, local: i64) -> Option<TimeZone> {
    // Learning that a zone never had an abbreviation takes a walk through its history.
    thread_local!(static FOREIGN: RefCell<Vec<(String, TimeZone)>> = const { RefCell::new(Vec::new()) });
    let own = FOREIGN.with_borrow_mut(|foreign| {
        if foreign.iter().any(|known| known.0 == word && known.1 == *session) {
            return None;
        }
        let found = usage(word, session, to_utc(session, local).ok()?);
        if found.is_none() && word.len() <= MAX_LETTERS {
            foreign.truncate(REMEMBERED_WORDS - 1);
            foreign.insert(0, (word.to_owned(), session.clone()));
        }
        found
    });
    own.map_or_else(|| zone_at_local(word, local).ok(), |(seconds, _)| fixed(seconds))
}

/// Each that the session can use now, with its seconds east and whether it is summer time.
pub fn abbreviations(session: &TimeZone, now: i64) -> Vec<(String, i32, bool)> {
    let changes =
        session.preceding(instant(now)).map(|change| change.timestamp() - jiff::SignedDuration::from_secs(1));
    let own = changes
        .chain([instant(now)])
        .map(|at| session.to_offset_info(at).abbreviation().to_ascii_lowercase());
    let mut words: Vec<_> = own.chain(MEANINGS.keys().map(|word| (*word).to_owned())).collect();
    words.sort();
    words.dedup();
    let general = |word: &str| match *MEANINGS.get(word)? {
        Meaning::Fixed(seconds, is_summer) => Some((seconds, is_summer)),
        Meaning::Shifting(home) => {
            let zone = named(home)?;
            usage(word, &zone, now).or_else(|| Some((offset_at(&zone, now) as i32, is_summer_at(&zone, now))))
        }
    };
    let describe = |word: String| {
        let (seconds, is_summer) = usage(&word, session, now).or_else(|| general(&word))?;
        word.starts_with(char::is_alphabetic).then(|| (word.to_ascii_uppercase(), seconds, is_summer))
    };
    words.into_iter().filter_map(describe).collect()
}
