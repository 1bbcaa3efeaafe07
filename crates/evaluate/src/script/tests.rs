use fairlead_api::sveltos::CelRule;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;

fn engine() -> Engine {
    Engine::new(16 << 20, Progress::default())
}

fn on_object(script: &str, object: &Value) -> Call {
    engine().filter(&Filter { rules: Vec::new(), script: script.to_owned() }, object.to_string().as_bytes())
}

fn on_list(purpose: Purpose, body: &str, objects: &[Value]) -> Result<Answer, String> {
    let aggregate =
        Aggregate { purpose, script: format!("function evaluate() {body} end"), body_budget: 1 << 20 };
    let objects = objects.iter().map(|object| object.to_string().into_bytes()).collect();
    engine().aggregate(&aggregate, objects, || {}).answer.map_err(|error| error.to_string())
}

fn returned(body: &str, objects: &[Value]) -> Vec<Value> {
    let Answer::Objects(objects) = on_list(Purpose::Select, body, objects).unwrap() else { unreachable!() };
    objects.iter().map(|object| serde_json::from_str(object.json.as_ref().unwrap()).unwrap()).collect()
}

/// What `print` makes of the expressions.
fn printed(expressions: &str) -> String {
    let call = on_object(&format!("function evaluate() print({expressions}) return {{}} end"), &json!({}));
    assert_eq!(call.answer, Ok(Answer::Matches(false)), "{expressions}");
    call.output.replace('\t', "|")
}

fn failure(script: &str) -> String {
    on_object(script, &json!({ "secret": "canary" })).answer.unwrap_err().to_string()
}

#[test]
fn the_top_level_runs_first_and_each_call_has_clean_globals() {
    let script = "local early = obj; calls = (calls or 0) + 1; local marked = string.marked; string.marked = true
        function evaluate(given) return {Matching = not early and not marked and calls == 1 and given == obj and not resources} end";
    let mut engine = engine();
    let filter = Filter { rules: Vec::new(), script: script.into() };
    for _ in 0..2 {
        assert_eq!(engine.filter(&filter, b"{}").answer, Ok(Answer::Matches(true)));
    }
    assert_eq!(
        on_list(Purpose::Classify, "return {matching = #resources == 0 and obj == nil}", &[]),
        Ok(Answer::Matches(true))
    );
}

#[test]
fn numbers_print_as_gopher_lua_prints_them() {
    assert_eq!(
        printed("6/2, 2^53, 1e15, 0.1+0.2, -0.0, 1e21, 1e-5, 1/0"),
        "3|9007199254740992|1000000000000000|0.30000000000000004|0|1e+21|1e-05|+Inf"
    );
    assert_eq!(
        printed("1/3 .. '', 'a' .. 2^53 .. 'b' .. 1+2 .. -4, ('x'):rep(2)..2^2"),
        "0.3333333333333333|a9007199254740992b3-4|xx4"
    );
    assert_eq!(
        printed("table.concat({1e15, 'a'}, ','), ('x'):gsub('x', function() return 1e15 end)"),
        "1000000000000000,a|1000000000000000|1"
    );
}

#[test]
fn strings_comments_and_metamethods_are_not_taken_for_concatenation() {
    assert_eq!(
        printed(
            "'a..b', \"\\\"..\", [==[..]]..]==], select('#', (function(...) return ... end)(1, 2)) --[[ .. ' ]]"
        ),
        "a..b|\"..|..]]..|2"
    );
    assert_eq!(printed(r"'\.\-\x41\65\\'"), r".-x41A\");
    let both = "setmetatable({}, {__concat = function(a, b) return type(a) .. '+' .. type(b) end})";
    assert_eq!(printed(&format!("{both} .. 'x', 'x' .. {both}")), "table+string|string+table");
}

#[test]
fn the_library_has_the_names_and_habits_of_gopher_lua() {
    for (expressions, expected) in [
        (
            "table.getn({1, 2}), table.maxn({[7] = 1}), math.pow(2, 3), math.mod(7, 4), unpack({5})",
            "2|7|8|3|5",
        ),
        (
            "string.gfind('a b', '%a')(), tonumber(nil), tonumber('09'), tonumber('1.5', 10), tonumber('ff', 16)",
            "a|nil|9|1.5|255",
        ),
        ("('%s %v %s %d %d%%'):format(nil, true, 1.5, 2.9, -2.9, 'surplus')", "nil true 1.5 2 -2%"),
        (
            "('%5s|%-3s|%.2s|%03d|%.1f|%x|%q'):format('a', 'b', 'cde', 7, 1, 255, 'a\\n')",
            "    a|b  |cd|007|1.0|ff|\"a\\n\"",
        ),
        (
            "os.time({year = '2024', month = '02', day = '29'}), os.time({year = 1969, month = 13, day = 1, hour = 0})",
            "1709208000|0",
        ),
        ("os.date('%F %T', 86399), os.date('*t', 0).year, os.difftime(5, 3)", "1970-01-01 23:59:59|1970|2"),
        ("('a.b'):find('.', 1, true), (function() goto done do return 1 end ::done:: return 2 end)()", "2|2"),
        ("loadstring('return 1')(), coroutine.wrap(function() pcall(coroutine.yield, 2) end)()", "1|2"),
    ] {
        assert_eq!(printed(expressions), expected);
    }
}

#[test]
fn nothing_reaches_outside() {
    let names = "io, debug, package, dofile, loadfile, string.dump, os.execute, os.getenv, os.exit, os.remove, os.tmpname";
    assert_eq!(printed(names), ["nil"; 11].join("|"));
    assert!(printed(r"load('\27Lua')").starts_with("nil|attempt to load a binary chunk"));
    assert_eq!(failure("require('io')"), "line 1: there is no module 'io'; there are json and strings");
    assert_eq!(failure("\nrequire('sprig')"), "line 2: Fairlead does not offer the module sprig yet");
}

#[test]
fn the_extras_of_sveltos_are_there() {
    for (expressions, expected) in [
        (
            "getLabel({metadata = {labels = {a = 'b'}}}, 'a'), getAnnotation({}, 'a'), getResource({a = 1}, 'a'), (getLabel({}))",
            "b|nil|1|nil",
        ),
        (
            "base64Encode('hi'), base64Decode('aGk='), (base64Decode('!')), (base64Encode(''))",
            "aGk=|hi|nil|nil",
        ),
        (
            "require('json').encode({b = {}, a = {1, 'x'}}), require('json').decode('{\"a\": [2]}').a[1]",
            r#"{"a":[1,"x"],"b":[]}|2"#,
        ),
        (
            "(require('json').encode({1, nil, 3})), (require('json').encode({1, a = 2})), (require('json').decode('{'))",
            "nil|nil|nil",
        ),
        ("require('json').fromYAML('a: [b]').a[1], require('json').toYAML({a = 1})", "b|a: 1\n"),
    ] {
        assert_eq!(printed(expressions), expected);
    }
}

#[test]
fn the_strings_module_counts_bytes_from_zero_and_knows_runes() {
    for (call, expected) in [
        ("Index('héllo', 'l')", "3"),
        ("LastIndex('go gopher', 'go')", "3"),
        ("IndexRune('aé', 233)", "1"),
        ("LastIndexAny('gopher', 'xyz')", "-1"),
        ("Count('cheese', 'e')", "3"),
        ("Count('five', '')", "5"),
        ("Split('a,b,', ',')", r#"["a","b",""]"#),
        ("Split('', ',')", r#"[""]"#),
        ("SplitN('a,b,c', ',', 2)", r#"["a","b,c"]"#),
        ("SplitAfter('a,b', ',')", r#"["a,","b"]"#),
        ("Split('aé', '')", r#"["a","é"]"#),
        ("Fields(' a \\t b ')", r#"["a","b"]"#),
        ("Replace('a.a.a', '.', '%', 1)", r#""a%a.a""#),
        ("ReplaceAll('ab', '', '-')", r#""-a-b-""#),
        ("Replace('ab', '', '-', 2)", r#""-a-b""#),
        ("Trim('¡¡hi!', '!¡')", r#""hi""#),
        ("TrimSuffix('a.yaml', '.yaml')", r#""a""#),
        ("ToUpper('éß')", r#""Éß""#),
        ("Title('a b_c')", r#""A B_c""#),
        ("EqualFold('É', 'é')", "true"),
        ("ContainsFunc('a1', function(r) return r == 49 end)", "true"),
        ("Cut('k=v=w', '=')", r#"{"after":"v=w","before":"k","found":true}"#),
        ("CutPrefix('ab', 'x')", r#"{"after":"ab","found":false}"#),
    ] {
        assert_eq!(
            printed(&format!("require('json').encode(require('strings').{call})")),
            expected,
            "{call}"
        );
    }
}

#[test]
fn what_gopher_lua_lets_pass_gives_its_result() {
    for (body, expected) in [
        (
            "local s = '' for k in pairs({d = 1, a = 1, c = 1, [9] = 1, [3] = 1}) do s = s .. k end return s",
            "39acd",
        ),
        ("local t = {a = 1, b = 2} for k, v in pairs(t) do t[k], t['x' .. k] = nil, v end return t.xb", "2"),
        (
            "return tonumber(('1.5Gi'):gsub('Gi', '')), tonumber(('100'):gsub('m', '')), tonumber(('5m'):gsub('m', ''))",
            "1.5|100|nil",
        ),
        ("local t = {1, 2, 3} for i = 1, 3 do table.remove(t, i) end return table.concat(t, '', 1, 5)", "2"),
        ("local t = {} table.insert(t, 2, 'a') return t[2]", "a"),
        ("local t = {2, 2, 2, 2} table.sort(t, function(a, b) return a >= b end) return #t", "4"),
        (
            "local t = {1, 2, 3, 4, 5, 6, 7} table.sort(t, function(a, b) return a % 2 < b % 2 end) return table.concat(t)",
            "2461357",
        ),
        (
            "return (('50'):gsub('0', '%')), (('a.b'):gsub('%.', '%.')), (('ab'):gsub('a', '%0%%'))",
            "5%|a%.b|a%b",
        ),
        (
            "return 1234567.5, 1e20, string.format('%.1f%%', 0/0), math.mod(-5, 3)",
            "1.2345675e+06|1e+20|NaN%|1",
        ),
        ("return os.date('%Y.%f', 0)", "1970.%f"),
    ] {
        assert_eq!(printed(&format!("(function() {body} end)()")), expected, "{body}");
    }
    let one_entry = on_list(Purpose::Judge, "return {resource = {kind = 'Pod'}, status = 'Degraded'}", &[]);
    assert!(one_entry.unwrap_err().contains("not one entry"));
}

#[test]
fn only_a_look_at_the_present_time_counts_as_reading_the_clock() {
    let reads =
        |call| on_object(&format!("function evaluate() {call} return {{}} end"), &json!({})).read_clock;
    let calls = [
        "os.time()",
        "os.date()",
        "os.clock()",
        "os.time({year = 2000, month = 1, day = 1})",
        "os.date('%c', 0)",
    ];
    assert_eq!(calls.map(reads), [true, true, true, false, false]);
}

#[test]
fn an_error_gives_the_line_or_what_was_expected_and_quotes_no_object() {
    for (script, expected) in [
        ("\n\nfunction evaluate( end", "line 3: <name> or '...' expected near 'end'"),
        (
            "function evaluate()\n return obj.status.phase end",
            "line 2: attempt to index field 'status' (a nil value)",
        ),
        ("function evaluate()\n\n return 'a' .. obj.none end", "line 3: attempt to concatenate a nil value"),
        (
            "function evaluate()\n string.find(nil, 'a') end",
            "line 2: bad argument #1 to 'find' (string expected, got nil)",
        ),
        ("function evaluate()\n error('no replicas') end", "line 2: no replicas"),
        (
            "function evaluate()\n error('bad ' .. obj.secret) end",
            "line 2: it raised an error whose text may quote",
        ),
        (
            "function evaluate() assert(false, obj.secret) end",
            "line 1: it raised an error whose text may quote",
        ),
        (
            "function evaluate() collectgarbage(obj.secret) end",
            "line 1: bad argument #1 to 'collectgarbage' (invalid option '...'",
        ),
        ("function evaluate() local s = 'a' .. obj end", "line 1: attempt to concatenate a table value"),
        (
            "function evaluate() require('strings').HasPrefix(obj.none, 'a') end",
            "line 1: bad argument #1 to '...' (string expected, got nil)",
        ),
        ("function evaluate() return evaluate() + 1 end", "the script needs more than its 16 MiB"),
        ("x = 1", "the script must define a global function named evaluate"),
        ("function evaluate() return true end", "the result of evaluate must be a table, not a boolean"),
        (
            "function evaluate() return {matching = obj.secret} end",
            "matching must be a boolean, not a string",
        ),
        ("function evaluate() return {message = 5} end", "message must be a string, not a number"),
        ("function evaluate() local t = {} t.t = t return t end", "the result holds itself"),
        (
            "function evaluate() pcall(string.rep, 'x', 2^25) return {} end",
            "the script needs more than its 16 MiB",
        ),
        ("local t = {} for i = 1, 2^30 do t[i] = {} end", "the script needs more than its 16 MiB"),
        (&" ".repeat(MAX_SCRIPT_BYTES + 1), "it is longer than 256 KiB"),
    ] {
        let error = failure(script);
        assert!(error.starts_with(expected) && !error.contains("canary"), "{script:.80}: {error}");
    }
}

#[test]
fn a_result_may_nest_two_hundred_deep_and_share_tables() {
    let nested = |depth| {
        on_list(
            Purpose::Classify,
            &format!("local t = {{}} for _ = 2, {depth} do t = {{a = t, b = t}} end return t"),
            &[],
        )
    };
    assert_eq!((nested(200).is_ok(), nested(201).is_ok()), (true, false));
}

#[test]
fn returned_objects_are_used_as_they_were_edited_or_invented() {
    let pod = json!({ "kind": "Pod", "big": 9_007_199_254_740_993_i64, "list": [1, null, [2]], "none": null, "emptied": [1] });
    let body = "local pod = resources[1]; pod.big = 1; pod.count = #pod.list; pod.emptied[1] = nil
        return {resources = {pod, {kind = 'New', map = {}, holes = {[3] = 1.5, lost = true}}}}";
    let edited = json!({ "kind": "Pod", "big": 1, "list": [1, [2]], "count": 2, "emptied": [] });
    assert_eq!(
        returned(body, &[pod]),
        [edited, json!({ "kind": "New", "map": {}, "holes": [null, null, 1.5] })]
    );
    assert!(returned("return {resources = {}}", &[]).is_empty() && returned("return {}", &[]).is_empty());
    assert_eq!(
        on_list(Purpose::Select, "return {resources = {{}}}", &[]).unwrap_err(),
        "resources[1] must be an object with a kind"
    );
}

#[test]
fn health_comes_in_both_shapes_and_needs_a_resource_and_a_valid_status() {
    let judge = |body: &str, objects: &[Value]| {
        on_list(Purpose::Judge, body, objects).map(|answer| {
            let Answer::Health(judgement) = answer else { unreachable!() };
            let entries = Vec::from_iter(
                judgement.entries.iter().map(|(_, status, message)| format!("{status:?}{message}")),
            );
            format!("{entries:?} {:?} {}", judgement.on_absence, judgement.reevaluate)
        })
    };
    let pod = [json!({ "kind": "Pod" })];
    for (body, objects, expected) in [
        (
            "return {resources = {{resource = resources[1], status = 'Healthy', message = '!'}}}",
            &pod[..],
            r#"["Healthy!"] None false"#,
        ),
        ("return {{resource = resources[1], healthStatus = 'Degraded'}}", &pod, r#"["Degraded"] None false"#),
        (
            "return {{resource = resources[1], healthStatus = 'Degraded', status = 'Suspended'}}",
            &pod,
            r#"["Suspended"] None false"#,
        ),
        (
            "return {status = 'nonsense', resources = {{ignore = true, reEvaluate = true}}}",
            &pod,
            "[] None true",
        ),
        ("return {status = 'Degraded', message = 'none'}", &[], r#"[] Some((Degraded, "none")) false"#),
        ("return {{status = 'Healthy'}}", &pod, "resources[1].resource must be an object, not nil"),
        (
            "return {{resource = resources[1], status = 'Fine'}}",
            &pod,
            "resources[1].status must be Healthy, Progressing, Degraded or Suspended",
        ),
    ] {
        assert_eq!(judge(body, objects).unwrap_or_else(|error| error), expected);
    }
}

#[test]
fn the_first_rule_that_is_true_accepts_and_lua_decides_the_rest() {
    let object =
        json!({ "spec": { "replicas": 3, "tags": ["a"] }, "at": "2024-01-01T00:00:00Z" }).to_string();
    let filter = |rules: &[&str], script: &str| Filter {
        rules: rules.iter().map(|rule| CelRule { name: String::new(), rule: (*rule).into() }).collect(),
        script: script.into(),
    };
    let accepts = |rules: &[&str], script: &str| {
        engine().filter(&filter(rules, script), object.as_bytes()).answer.map(|a| a == Answer::Matches(true))
    };
    let useless = ["resource.status.ready", "(", "resource.spec.replicas", "'a'.upperAscii() == 'A'"];
    assert_eq!(accepts(&useless, ""), Ok(false));
    for rule in [
        "resource.spec.replicas + 1 == 4 && type(resource.spec.replicas) == int",
        "!has(resource.status) && resource.spec.tags.exists_one(t, t.matches('^a$'))",
        "timestamp(resource.at) + duration('1h') > timestamp(resource.at)",
    ] {
        assert_eq!(accepts(&[&useless[..], &[rule]].concat(), "error('never run')"), Ok(true), "{rule}");
    }
    assert_eq!(accepts(&["false"], "function evaluate() return {matching = true} end"), Ok(true));
    assert_eq!(
        Vec::from_iter(engine().check(&filter(&useless[..2], "")).iter().map(Option::is_some)),
        [false, false, true]
    );
}

fn any_json() -> impl Strategy<Value = Value> {
    let fraction = (-1e9..1e9f64).prop_map(|number| json!(number.trunc() + 0.5));
    let text = || prop::collection::vec(any::<char>(), 0..4).prop_map(String::from_iter);
    let leaf = prop_oneof![
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        fraction,
        text().prop_map(Value::from)
    ];
    leaf.prop_recursive(4, 40, 5, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
            prop::collection::btree_map(text(), inner, 0..5).prop_map(|fields| json!(fields)),
        ]
    })
}

proptest! {
    #![proptest_config(fairlead_strategies::seeded())]

    #[test]
    fn an_object_that_is_returned_unchanged_equals_its_input(spec in any_json()) {
        let object = [json!({ "kind": "Thing", "spec": spec })];
        prop_assert_eq!(returned("return {resources = resources}", &object), object);
    }
}

#[test]
fn a_script_is_taken_up_to_its_limits_and_refused_far_beyond_them() {
    let padded = |bytes: usize| {
        let script = "function evaluate() return {matching = true} end";
        on_object(&(script.to_owned() + &" ".repeat(bytes - script.len())), &json!({})).answer.is_ok()
    };
    assert_eq!((padded(MAX_SCRIPT_BYTES), padded(MAX_SCRIPT_BYTES * 100)), (true, false));
    let chain = on_list(Purpose::Classify, "local t = {} for _ = 1, 50000 do t = {t} end return t", &[]);
    let brackets =
        on_list(Purpose::Classify, &format!("return {}{}", "{".repeat(50_000), "}".repeat(50_000)), &[]);
    assert!(chain.unwrap_err().contains("200 deep") && brackets.is_err());
}
