//! Reads the table that a script returned. An error says what was expected, and quotes no value.

use fairlead_api::sveltos::HealthStatus;
use k8s_openapi::api::core::v1::ObjectReference;
use mlua::{Table, Value};

use super::convert::{Converter, Strictness, index};
use crate::script::{Answer, Judgement, Returned, ScriptError};

type Result<T> = std::result::Result<T, ScriptError>;

pub(super) struct Reader {
    converter: Converter,
    /// The bytes left for the JSON of returned objects. `None` if no JSON is kept, or the budget has run out.
    budget: Option<usize>,
    pub(super) message: Option<String>,
}

pub(super) fn table(result: Value) -> Result<Table> {
    match result {
        Value::Table(table) => Ok(table),
        other => Err(unexpected("the result of evaluate", "a table", &other)),
    }
}

impl Reader {
    pub(super) fn new(converter: Converter, body_budget: usize) -> Self {
        Self { converter, budget: Some(body_budget).filter(|budget| *budget > 0), message: None }
    }

    pub(super) fn matches(&mut self, result: &Table) -> Result<Answer> {
        self.read_top_level(result, "{matching = BOOLEAN}")?;
        Ok(Answer::Matches(flag(result, "matching", "")?))
    }

    pub(super) fn objects(&mut self, result: &Table) -> Result<Answer> {
        self.read_top_level(result, "{resources = {OBJECT, ...}}")?;
        let mut objects = Vec::new();
        for_each_resource(&field(result, "resources")?, |place, object| {
            objects.push(self.object(&object, &place)?);
            Ok(())
        })?;
        objects.iter_mut().for_each(|object| self.drop_json_if_over_budget(object));
        Ok(Answer::Objects(objects))
    }

    pub(super) fn health(&mut self, result: &Table, nothing_was_selected: bool) -> Result<Answer> {
        let message = text(result, "message", "")?;
        let entries =
            if is_array(result)? { Value::Table(result.clone()) } else { field(result, "resources")? };
        if entries.is_nil() && !field(result, "resource")?.is_nil() {
            return Err(ScriptError::new("evaluate must return {resources = {ENTRY, ...}}, not one entry"));
        }
        let mut judgement = Judgement::default();
        for_each_resource(&entries, |place, entry| {
            let Value::Table(entry) = entry else { return Err(unexpected(&place, "a table", &entry)) };
            let place = place + ".";
            judgement.reevaluate |= flag(&entry, "reEvaluate", &place)?;
            if !flag(&entry, "ignore", &place)? {
                let object = self.object(&field(&entry, "resource")?, &format!("{place}resource"))?;
                let status = status(&entry, &place)?.ok_or_else(|| invalid_status(&place))?;
                let message = text(&entry, "message", &place)?.unwrap_or_default();
                judgement.entries.push((object, status, message));
            }
            Ok(())
        })?;
        judgement.entries.iter_mut().for_each(|(object, ..)| self.drop_json_if_over_budget(object));
        if nothing_was_selected {
            judgement.on_absence = status(result, "")?.map(|status| (status, message.unwrap_or_default()));
        }
        Ok(Answer::Health(judgement))
    }

    fn read_top_level(&mut self, result: &Table, form: &str) -> Result<()> {
        if is_array(result)? {
            return Err(ScriptError::new(format!("evaluate must return {form}, not an array")));
        }
        self.message = text(result, "message", "")?.filter(|message| !message.is_empty());
        Ok(())
    }

    fn object(&mut self, value: &Value, place: &str) -> Result<Returned> {
        let Value::Table(object) = value else { return Err(unexpected(place, "an object", value)) };
        let metadata = object.raw_get::<Value>("metadata")?;
        let word = |table: Option<&Table>, key: &str| {
            let word = table?.raw_get::<Value>(key).ok()?.as_string()?.to_string_lossy();
            Some(word).filter(|word| !word.is_empty())
        };
        let reference = ObjectReference {
            api_version: word(Some(object), "apiVersion"),
            kind: word(Some(object), "kind"),
            namespace: word(metadata.as_table(), "namespace"),
            name: word(metadata.as_table(), "name"),
            ..ObjectReference::default()
        };
        if reference.kind.is_none() {
            return Err(ScriptError::new(format!("{place} must be an object with a kind")));
        }
        let Some(budget) = self.budget else { return Ok(Returned { reference, json: None }) };
        let json = self.converter.to_json(value, Strictness::Lenient);
        let mut json =
            json.map_err(|what| ScriptError::new(format!("{place} cannot be JSON: it has {what}")))?;
        json.sort_all_objects();
        let json = json.to_string();
        self.budget = budget.checked_sub(json.len());
        Ok(Returned { reference, json: Some(json) })
    }

    fn drop_json_if_over_budget(&self, object: &mut Returned) {
        object.json.take_if(|_| self.budget.is_none());
    }
}

/// Reads a field of a table, ignoring the case of its key.
fn field(table: &Table, name: &str) -> Result<Value> {
    let exact: Value = table.raw_get(name)?;
    if !exact.is_nil() {
        return Ok(exact);
    }
    let has_name =
        |key: &Value| key.as_string().is_some_and(|key| key.as_bytes().eq_ignore_ascii_case(name.as_bytes()));
    Ok(table
        .pairs::<Value, Value>()
        .flatten()
        .find(|(key, _)| has_name(key))
        .map_or(Value::Nil, |(_, value)| value))
}

fn flag(table: &Table, name: &str, place: &str) -> Result<bool> {
    match field(table, name)? {
        Value::Nil => Ok(false),
        Value::Boolean(boolean) => Ok(boolean),
        other => Err(unexpected(&format!("{place}{name}"), "a boolean", &other)),
    }
}

fn text(table: &Table, name: &str, place: &str) -> Result<Option<String>> {
    match field(table, name)? {
        Value::Nil => Ok(None),
        Value::String(text) => Ok(Some(text.to_string_lossy())),
        other => Err(unexpected(&format!("{place}{name}"), "a string", &other)),
    }
}

fn status(table: &Table, place: &str) -> Result<Option<HealthStatus>> {
    let word = text(table, "status", place)?
        .map_or_else(|| text(table, "healthStatus", place), |word| Ok(Some(word)))?;
    let word = word.filter(|word| !word.is_empty());
    word.map(|word| serde_json::from_value(word.into()).map_err(|_| invalid_status(place))).transpose()
}

fn invalid_status(place: &str) -> ScriptError {
    ScriptError::new(format!("{place}status must be Healthy, Progressing, Degraded or Suspended"))
}

fn highest_index(table: &Table) -> Result<usize> {
    table.pairs::<Value, Value>().try_fold(0, |highest, pair| Ok(index(&pair?.0).unwrap_or(0).max(highest)))
}

fn is_array(table: &Table) -> Result<bool> {
    Ok(highest_index(table)? > 0)
}

/// Visits each item of `resources`, with its place for error messages, such as `resources[1]`.
fn for_each_resource(list: &Value, mut visit: impl FnMut(String, Value) -> Result<()>) -> Result<()> {
    match list {
        Value::Nil => Ok(()),
        Value::Table(list) if list.is_empty() || is_array(list)? => (1..=highest_index(list)?)
            .try_for_each(|index| visit(format!("resources[{index}]"), list.raw_get(index)?)),
        Value::Table(_) => Err(ScriptError::new("resources must be an array, not a table with named keys")),
        other => Err(unexpected("resources", "an array", other)),
    }
}

fn unexpected(place: &str, expected: &str, found: &Value) -> ScriptError {
    let found = match found.type_name() {
        "nil" => "nil".to_owned(),
        "integer" => "a number".to_owned(),
        other => format!("a {other}"),
    };
    ScriptError::new(format!("{place} must be {expected}, not {found}"))
}
