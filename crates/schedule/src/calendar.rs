//! When a schedule's rules match. Everything is compared on the zone's wall clock, so a skipped time never
//! occurs and a repeated one matches twice.

use std::collections::BTreeSet;

use fairlead_api::kuberik::{DayOfWeek, RolloutScheduleSpec, ScheduleRule};
use jiff::{
    Timestamp, ToSpan,
    civil::{Date, DateTime, Time, Weekday},
    tz::{TimeZone, TimeZoneDatabase},
};

const MAX_RULES: usize = 1000;
/// Bounds the search for the next transition, in case a schedule has many boundaries but never changes.
const MAX_BOUNDARIES: usize = 50_000;
/// Enough days to find the next window.
/// Rules repeat weekly between the ends of date ranges, and a daylight saving change can skip one week's window.
const DAYS_TO_SEARCH: usize = 17;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Calendar {
    zone: TimeZone,
    rules: Vec<Rule>,
}

#[derive(Clone, Debug, PartialEq)]
struct Rule {
    name: String,
    /// A whole day is midnight to midnight.
    start: Time,
    end: Time,
    weekdays: Vec<Weekday>,
    dates: Option<(Date, Date)>,
}

impl Rule {
    fn new(rule: &ScheduleRule) -> Result<Self, String> {
        let time = |field: &str, text: &str| {
            Time::strptime("%H:%M", text)
                .map_err(|_| format!("timeRange.{field} is {text:?}; write a time as HH:MM"))
        };
        let date = |field: &str, text: &str| {
            Date::strptime("%Y-%m-%d", text).map_err(|_| {
                format!("dateRange.{field} is {text:?}; write a date that exists, as YYYY-MM-DD")
            })
        };
        let (start, end) = match &rule.time_range {
            Some(range) => (time("start", &range.start)?, time("end", &range.end)?),
            None => (Time::midnight(), Time::midnight()),
        };
        let dates = match &rule.date_range {
            Some(range) => Some((date("start", &range.start)?, date("end", &range.end)?)),
            None => None,
        };
        let weekdays = rule.days_of_week.iter().copied().map(weekday).collect();
        Ok(Self { name: rule.name.clone().unwrap_or_default(), start, end, weekdays, dates })
    }

    fn opens_on(&self, date: Date) -> bool {
        self.dates.is_none_or(|(first, last)| (first..=last).contains(&date))
            && (self.weekdays.is_empty() || self.weekdays.contains(&date.weekday()))
    }

    fn closes_on(&self, date: Date) -> bool {
        if self.start < self.end {
            self.opens_on(date)
        } else {
            date.yesterday().is_ok_and(|day| self.opens_on(day))
        }
    }

    fn matches(&self, wall: DateTime) -> bool {
        let opened = wall.time() >= self.start && self.opens_on(wall.date());
        let unclosed = wall.time() < self.end && self.closes_on(wall.date());
        if self.start < self.end { opened && unclosed } else { opened || unclosed }
    }
}

fn weekday(day: DayOfWeek) -> Weekday {
    match day {
        DayOfWeek::Monday => Weekday::Monday,
        DayOfWeek::Tuesday => Weekday::Tuesday,
        DayOfWeek::Wednesday => Weekday::Wednesday,
        DayOfWeek::Thursday => Weekday::Thursday,
        DayOfWeek::Friday => Weekday::Friday,
        DayOfWeek::Saturday => Weekday::Saturday,
        DayOfWeek::Sunday => Weekday::Sunday,
    }
}

impl Calendar {
    pub(crate) fn new(spec: &RolloutScheduleSpec) -> Result<Self, String> {
        let name = if spec.timezone.is_empty() { "UTC" } else { &spec.timezone };
        // Use the time zone database in the binary, so that all replicas agree whatever their images contain.
        let zone = TimeZoneDatabase::bundled().get(name).ok().filter(|zone| !zone.is_unknown());
        let zone =
            zone.ok_or_else(|| format!("spec.timezone is {name:?}; use an IANA name such as Europe/Berlin"))?;
        if spec.rules.len() > MAX_RULES {
            return Err(format!("spec.rules has more than {MAX_RULES} rules; split the schedule"));
        }
        let rule = |(index, rule)| Rule::new(rule).map_err(|error| format!("spec.rules[{index}].{error}"));
        Ok(Self { zone, rules: spec.rules.iter().enumerate().map(rule).collect::<Result<_, _>>()? })
    }

    fn matching(&self, at: Timestamp) -> impl Iterator<Item = &Rule> {
        let wall = self.zone.to_datetime(at);
        self.rules.iter().filter(move |rule| rule.matches(wall))
    }

    pub(crate) fn is_active(&self, at: Timestamp) -> bool {
        self.matching(at).next().is_some()
    }

    pub(crate) fn active_rules(&self, at: Timestamp) -> Vec<String> {
        self.matching(at).map(|rule| rule.name.clone()).collect()
    }

    /// Such as `2027-01-04 09:00 Europe/Berlin`.
    pub(crate) fn wall_time(&self, at: Timestamp) -> String {
        at.to_zoned(self.zone.clone()).strftime("%F %R %Q").to_string()
    }

    /// When [`is_active`](Self::is_active) next changes.
    pub(crate) fn next_transition(&self, now: Timestamp) -> Option<Timestamp> {
        let active = self.is_active(now);
        self.boundaries(now).find(|at| self.is_active(*at) != active)
    }

    /// When any rule may next start or stop matching.
    pub(crate) fn next_boundary(&self, now: Timestamp) -> Option<Timestamp> {
        self.boundaries(now).next()
    }

    /// The instants after `now` at which a rule may start or stop matching, in order.
    fn boundaries(&self, now: Timestamp) -> impl Iterator<Item = Timestamp> {
        let today = self.zone.to_datetime(now).date();
        let range_ends =
            self.rules.iter().flat_map(|rule| rule.dates).flat_map(|(first, last)| [first, last]);
        let anchors = range_ends.filter(|date| *date > today).chain([today]);
        let days: BTreeSet<_> =
            anchors.flat_map(|anchor| anchor.series(1.day()).take(DAYS_TO_SEARCH)).collect();
        days.into_iter()
            .flat_map(|day| self.boundaries_on(day))
            .filter(move |at| *at > now)
            .take(MAX_BOUNDARIES)
    }

    /// The boundaries from this day's midnight to the next.
    /// If a midnight occurs twice the earlier one counts, so that days never overlap.
    fn boundaries_on(&self, day: Date) -> BTreeSet<Timestamp> {
        let instants = |wall: DateTime| {
            let wall = self.zone.to_ambiguous_timestamp(wall);
            [wall.earlier(), wall.later()].into_iter().flatten()
        };
        let start_of = |day: Date| instants(day.into()).next();
        let Some(start) = start_of(day) else { return BTreeSet::new() };
        let end = day.tomorrow().ok().and_then(start_of).unwrap_or(Timestamp::MAX);

        let walls = [day.yesterday(), Ok(day)].into_iter().flatten().flat_map(|day| {
            let opening = self.rules.iter().filter(move |rule| rule.opens_on(day)).map(|rule| rule.start);
            let closing = self.rules.iter().filter(move |rule| rule.closes_on(day)).map(|rule| rule.end);
            opening.chain(closing).map(move |time| day.to_datetime(time))
        });
        // A daylight saving change can jump into or out of a window without passing its start or end.
        let changes = self.zone.preceding(end).map(|change| change.timestamp()).take_while(|at| *at >= start);
        walls.flat_map(instants).chain(changes).filter(|at| (start..end).contains(at)).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn calendar(zone: &str, rules: Value) -> Result<Calendar, String> {
        let spec = json!({ "rolloutSelector": {}, "timezone": zone, "rules": rules });
        Calendar::new(&serde_json::from_value(spec).unwrap())
    }

    fn hours(start: &str, end: &str) -> Value {
        json!({ "timeRange": { "start": start, "end": end } })
    }

    fn dates(start: &str, end: &str) -> Value {
        json!({ "dateRange": { "start": start, "end": end } })
    }

    /// The first few transitions after `from`, each marked `+` if it opens and `-` if it closes.
    fn transitions(zone: &str, rules: Value, from: &str, count: usize) -> Vec<String> {
        let calendar = calendar(zone, rules).unwrap();
        let times =
            std::iter::successors(from.parse().ok(), |at| calendar.next_transition(*at)).skip(1).take(count);
        times
            .map(|at| format!("{}{}", if calendar.is_active(at) { '+' } else { '-' }, at.strftime("%F %R")))
            .collect()
    }

    #[test]
    fn windows_follow_the_wall_clock_through_changes_of_clocks() {
        let berlin = |rule, from| transitions("Europe/Berlin", json!([rule]), from, 2);
        assert_eq!(
            berlin(hours("09:00", "17:00"), "2027-03-26T00:00Z"),
            ["+2027-03-26 08:00", "-2027-03-26 16:00"]
        );
        assert_eq!(
            berlin(hours("09:00", "17:00"), "2027-03-28T00:00Z"),
            ["+2027-03-28 07:00", "-2027-03-28 15:00"]
        );
        assert_eq!(berlin(hours("09:00", "17:00"), "2027-03-29T00:00Z")[0], "+2027-03-29 07:00");
        assert_eq!(
            berlin(hours("02:00", "04:00"), "2027-03-27T12:00Z"),
            ["+2027-03-28 01:00", "-2027-03-28 02:00"]
        );
        assert_eq!(
            berlin(hours("02:00", "04:00"), "2027-10-30T12:00Z"),
            ["+2027-10-31 00:00", "-2027-10-31 03:00"]
        );
    }

    #[test]
    fn a_skipped_time_never_occurs_and_a_repeated_one_matches_twice() {
        let mut rule = hours("02:15", "02:45");
        rule["daysOfWeek"] = json!(["Sunday"]);
        assert_eq!(
            transitions("Europe/Berlin", json!([rule]), "2027-03-21T12:00Z", 1),
            ["+2027-04-04 00:15"]
        );
        assert_eq!(
            transitions("Europe/Berlin", json!([rule]), "2027-10-30T12:00Z", 4),
            ["+2027-10-31 00:15", "-2027-10-31 00:45", "+2027-10-31 01:15", "-2027-10-31 01:45"]
        );
    }

    #[test]
    fn a_window_opens_at_the_first_of_two_midnights() {
        let mut rule = hours("00:00", "23:30");
        rule["daysOfWeek"] = json!(["Sunday"]);
        assert_eq!(
            transitions("America/Havana", json!([rule]), "2027-11-06T00:00Z", 1),
            ["+2027-11-07 04:00"]
        );
    }

    #[test]
    fn an_overnight_window_belongs_to_the_day_it_starts() {
        for (end, closes) in [("06:00", "-2027-01-02 06:00"), ("22:00", "-2027-01-02 22:00")] {
            let mut rule = hours("22:00", end);
            rule["daysOfWeek"] = json!(["Friday"]);
            let expected = ["+2027-01-01 22:00", closes, "+2027-01-08 22:00"];
            assert_eq!(transitions("", json!([rule]), "2026-12-28T00:00Z", 3), expected);
        }
    }

    #[test]
    fn only_real_changes_are_transitions() {
        let from_now = |rules| transitions("UTC", rules, "2027-01-01T00:00Z", 3);
        let adjoining = json!([dates("2040-05-01", "2040-06-30"), dates("2040-07-01", "2040-07-01")]);
        assert_eq!(from_now(adjoining), ["+2040-05-01 00:00", "-2040-07-02 00:00"]);
        assert_eq!(from_now(json!([dates("2030-01-01", "9999-12-31")])), ["+2030-01-01 00:00"]);
        for never in [dates("2020-01-01", "2020-01-02"), dates("2030-02-01", "2030-01-01"), json!({})] {
            assert_eq!(from_now(json!([never])), [""; 0]);
        }
        assert_eq!(from_now(json!([hours("00:00", "13:00"), hours("12:00", "01:00")])), [""; 0]);
    }

    #[test]
    fn active_rules_are_named_in_order_and_refreshed_at_their_own_boundaries() {
        let mut named = hours("08:00", "12:00");
        named["name"] = "morning".into();
        let calendar = calendar("UTC", json!([named, {}])).unwrap();
        let now = "2027-01-01T09:00Z".parse().unwrap();
        assert_eq!(calendar.active_rules(now), ["morning", ""]);
        assert_eq!(calendar.next_boundary(now), "2027-01-01T12:00Z".parse().ok());
    }

    #[test]
    fn a_mistake_is_named_by_its_field() {
        let error = |zone, rules| calendar(zone, rules).unwrap_err();
        assert!(error("Mars/Olympus", json!([{}])).starts_with(r#"spec.timezone is "Mars/Olympus""#));
        assert!(error("Etc/Unknown", json!([{}])).starts_with("spec.timezone"));
        let impossible = json!([{}, dates("2026-02-01", "2026-02-30")]);
        assert!(error("UTC", impossible).starts_with(r#"spec.rules[1].dateRange.end is "2026-02-30""#));
        assert!(calendar("UTC", vec![json!({}); MAX_RULES].into()).is_ok());
        assert!(error("UTC", vec![json!({}); MAX_RULES + 1].into()).contains("more than 1000 rules"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 600, ..fairlead_strategies::seeded() })]

        #[test]
        fn the_next_transition_is_the_one_a_scan_finds(
            // Each of these days ends in or is followed by a change of clocks, some of them at midnight.
            (zone, day) in prop::sample::select(vec![
                ("Europe/Berlin", "2027-03-27"), ("Europe/Berlin", "2027-10-30"), ("America/Havana", "2027-11-06"),
                ("America/Santiago", "2027-04-03"), ("America/Santiago", "2027-09-04"),
                ("Australia/Lord_Howe", "2027-04-03"),
            ]),
            windows in prop::collection::vec(("(23|0[0-3]):[03]0", "(23|0[0-3]):[03]0", "Saturday|Sunday"), 1..3),
            offset in 0..200i64,
        ) {
            let rules = windows.iter().map(|(start, end, day)| {
                json!({ "timeRange": { "start": start, "end": end }, "daysOfWeek": [day] })
            });
            let calendar = calendar(zone, rules.collect()).unwrap();
            let now = format!("{day}T00:00Z").parse::<Timestamp>().unwrap() + (offset * 15).minutes();
            let differs = |at: &Timestamp| calendar.is_active(*at) != calendar.is_active(now);
            prop_assert_eq!(calendar.next_transition(now), now.series(15.minutes()).take(2000).find(differs));
        }
    }
}
