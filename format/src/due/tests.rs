use super::*;
use serde_json::json;

/// `prod:web,db` is the scope `prod` with two roles. Each role has one layer, of its own name.
fn scopes(text: &str) -> Vec<Scope> {
    let scope = |text: &str| {
        let (environment, roles) = text.split_once(':').unwrap();
        let roles: Vec<&str> = roles.split(',').filter(|role| !role.is_empty()).collect();
        let layers: Vec<_> = roles
            .iter()
            .map(|role| json!({"name": role, "role": role}))
            .collect();
        serde_json::from_value(
            json!({"environment": environment, "roles": roles, "layers": layers}),
        )
        .unwrap()
    };
    text.split_whitespace().map(scope).collect()
}

/// `prod/web:/etc/a` is a change to `/etc/a`, of the layer `web` of `prod`.
fn changes(text: &str) -> Changes {
    let change = |text: &str| {
        let (claim, path) = text.split_once(':').unwrap();
        let (environment, layer) = claim.split_once('/').unwrap();
        let claims = vec![Claim {
            environment: environment.into(),
            layer: layer.into(),
        }];
        ChangedPath {
            declared: path.parse().unwrap(),
            real: path.parse().unwrap(),
            claims,
        }
    };
    Changes(text.split_whitespace().map(change).collect())
}

fn due<'a>(
    old: &'a [Scope],
    new: &'a [Scope],
    scripts: [&'a ScriptDigests; 2],
    changes: &'a Changes,
) -> Due<'a> {
    let side = |scopes: &'a [Scope], scripts| {
        scopes
            .iter()
            .map(|scope| Version { scope, scripts })
            .collect()
    };
    Due {
        old: side(old, scripts[0]),
        new: side(new, scripts[1]),
        changes,
        rerun: Rerun::OnlyChanged,
    }
}

static NO_SCRIPTS: ScriptDigests = ScriptDigests::new();

#[test]
fn a_role_is_installed_and_uninstalled_only_when_the_host_gains_or_loses_it() {
    for (old, new, added, removed) in [
        ("", "prod:base,web", "prod:base prod:web", ""),
        ("prod:base,web", "", "", "prod:web prod:base"),
        ("prod:web", "prod:db", "prod:db", "prod:web"),
        ("staging:web", "prod:web", "", ""),
        ("prod:base,web", ":base prod:web test:web", "test:web", ""),
        (":base prod:web test:web", "prod:base,web", "", "test:web"),
        (
            ": prod:web test:",
            ": prod: test:web",
            "test:web",
            "prod:web",
        ),
        (":web prod: test:", ":web prod:web test:", "prod:web", ""),
    ] {
        let [before, after] = [old, new].map(scopes);
        let nothing = Changes::default();
        let due = due(&before, &after, [&NO_SCRIPTS; 2], &nothing);
        let show = |roles: Vec<(&Scope, &str)>| {
            let roles = roles
                .iter()
                .map(|(scope, role)| format!("{}:{role}", scope.environment));
            roles.collect::<Vec<_>>().join(" ")
        };
        assert_eq!(show(due.added_roles()), added, "{old} -> {new}");
        assert_eq!(show(due.removed_roles()), removed, "{old} -> {new}");
    }
}

#[test]
fn a_renamed_role_is_the_same_role_in_both_directions() {
    for (old, new, added, removed) in [
        ("prod:old", "prod:new", 0, 0),
        ("prod:old", "prod:old,new", 1, 0),
        ("prod:other", "prod:new", 1, 1),
        ("test:old", "prod:new", 0, 0),
    ] {
        let before = scopes(old);
        let mut after = scopes(new);
        after[0].renamed.insert("new".into(), vec!["old".into()]);
        let nothing = Changes::default();
        let forward = due(&before, &after, [&NO_SCRIPTS; 2], &nothing);
        let back = due(&after, &before, [&NO_SCRIPTS; 2], &nothing);
        assert_eq!(
            [forward.added_roles().len(), forward.removed_roles().len()],
            [added, removed],
            "{old} -> {new}"
        );
        assert_eq!(
            [back.added_roles().len(), back.removed_roles().len()],
            [removed, added],
            "{new} -> {old}"
        );
    }
}

#[test]
fn a_layer_is_due_when_its_scripts_or_its_own_paths_change() {
    let digests =
        |text: &str| ScriptDigests::from([("web".to_owned(), Digest::of(text.as_bytes()))]);
    for (old, new, new_script, changed, expected) in [
        ("prod:web", "prod:web", "one", "", false),
        ("prod:web", "prod:web", "two", "", true),
        ("", "prod:web", "one", "", true),
        ("prod:web", "prod:web", "one", "prod/web:/a", true),
        ("prod:web", "prod:web", "one", "prod/db:/a", false),
        ("test:web", "prod:web", "one", "", false),
        ("test:web", "prod:web", "one", "test/web:/a", true),
        (
            "prod:web test:web",
            "prod:web test:web",
            "one",
            "test/web:/a",
            false,
        ),
    ] {
        let [before, after] = [old, new].map(scopes);
        let scripts = ["one", new_script].map(digests);
        let paths = changes(changed);
        let layers = due(&before, &after, scripts.each_ref(), &paths).layers("prod");
        assert_eq!(
            !layers.is_empty(),
            expected,
            "{old} -> {new}, {new_script}, {changed}"
        );
    }
}

#[test]
fn a_step_is_due_by_its_digest_or_its_paths() {
    use {Rerun::*, StepHistory::*};
    let [same, other] = [b"one", b"two"].map(|text| Digest::of(text));
    let watch = json!({"on_change": ["/etc/app"]});
    let once = json!({"once": true});
    for (fields, history, changed, rerun, expected) in [
        (&json!({}), Never, "", OnlyChanged, true),
        (
            &json!({}),
            Completed(same),
            "/x:/etc/app",
            OnlyChanged,
            false,
        ),
        (&json!({}), Completed(same), "", Everything, true),
        (&json!({}), Completed(other), "", OnlyChanged, true),
        (&json!({}), CompletedOnce(other), "", OnlyChanged, true),
        (&watch, Never, "", OnlyChanged, false),
        (
            &watch,
            Completed(other),
            "/x:/etc/apple",
            OnlyChanged,
            false,
        ),
        (
            &watch,
            Completed(same),
            "/x:/etc/app/conf",
            OnlyChanged,
            true,
        ),
        (&watch, Unfinished, "", OnlyChanged, true),
        (&once, Never, "", OnlyChanged, true),
        (&once, Unfinished, "", OnlyChanged, true),
        (&once, CompletedOnce(other), "", Everything, false),
    ] {
        let mut step = fields.clone();
        let rest = json!({"name": "s", "layer": "x", "stage": "post_load", "work": {"packages": []}, "digest": same});
        step.as_object_mut()
            .unwrap()
            .extend(rest.as_object().unwrap().clone());
        let paths = changes(changed);
        let due = Due {
            rerun,
            ..due(&[], &[], [&NO_SCRIPTS; 2], &paths)
        };
        let is_due = due.step(&serde_json::from_value(step).unwrap(), history);
        assert_eq!(is_due, expected, "{fields} {history:?} {changed} {rerun:?}");
    }
}

#[test]
fn a_service_is_told_the_strongest_thing_that_is_called_for() {
    use ServiceVerb::*;
    let declare = |running: Option<bool>| -> Vec<Scope> {
        let service = |running| json!({"name": "app", "layer": "x", "running": running, "enabled": true, "reload": ["/a"], "restart": ["/b"]});
        vec![
            serde_json::from_value(json!({"services": Vec::from_iter(running.map(service))}))
                .unwrap(),
        ]
    };
    for (old, new, changed, expected) in [
        (None, Some(true), "/x:/a", Some(Start)),
        (None, Some(false), "", Some(Stop)),
        (Some(false), Some(true), "", Some(Start)),
        (Some(false), Some(false), "/x:/b", None),
        (Some(false), None, "", None),
        (Some(true), Some(true), "/x:/c", None),
        (Some(true), Some(true), "/x:/a/conf", Some(Reload)),
        (Some(true), Some(true), "/x:/a /x:/b", Some(Restart)),
        (
            Some(true),
            Some(true),
            "/x:/a /x:/etc/systemd/system/app.service.d/a.conf",
            Some(Restart),
        ),
        (Some(true), Some(false), "/x:/b", Some(Stop)),
        (Some(true), None, "", Some(Stop)),
    ] {
        let [before, after] = [old, new].map(declare);
        let paths = changes(changed);
        let verbs = due(&before, &after, [&NO_SCRIPTS; 2], &paths).service_verbs();
        assert_eq!(
            verbs.get("app").copied(),
            expected,
            "{old:?} -> {new:?}, {changed}"
        );
    }
}

#[test]
fn checks_follow_their_own_scope_and_the_general_one() {
    let shared = ":base prod:web test:web";
    for (new, changed, expected) in [
        (shared, "", false),
        (shared, "test/web:/a", false),
        (shared, "prod/web:/a", true),
        (shared, "/base:/a", true),
        (":base prod:web test:db", "", false),
        (":base prod:db test:web", "", true),
        (": prod:web test:web", "", true),
    ] {
        let [before, after] = [shared, new].map(scopes);
        let paths = changes(changed);
        assert_eq!(
            due(&before, &after, [&NO_SCRIPTS; 2], &paths).checks(&after[1]),
            expected,
            "{new}, {changed}"
        );
    }
}
