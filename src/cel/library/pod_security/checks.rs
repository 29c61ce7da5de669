//! The controls of the Pod Security Standards, as Kubernetes 1.34 has them.

use std::fmt;

use serde_json::Value as Json;

use super::Level;

pub(super) const CONTROLS: [&str; 16] = [
    "/proc Mount Type",
    "AppArmor",
    "Capabilities",
    "Host Namespaces",
    "Host Ports",
    "Host Probes / Lifecycle Hooks",
    "HostPath Volumes",
    "HostProcess",
    "Privilege Escalation",
    "Privileged Containers",
    "Running as Non-root",
    "Running as Non-root user",
    "SELinux",
    "Seccomp",
    "Sysctls",
    "Volume Types",
];
const CAPABILITIES: &str = "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD \
    NET_BIND_SERVICE SETFCAP SETGID SETPCAP SETUID SYS_CHROOT";
const VOLUME_TYPES: &str =
    "configMap csi downwardAPI emptyDir ephemeral image persistentVolumeClaim projected secret";
const PROFILES: &str = "RuntimeDefault Localhost";
/// Each with the minor version from which it is allowed.
const SYSCTLS: [(u32, &str); 5] = [
    (0, "kernel.shm_rmid_forced net.ipv4.ip_local_port_range net.ipv4.tcp_syncookies"),
    (0, "net.ipv4.ping_group_range net.ipv4.ip_unprivileged_port_start"),
    (27, "net.ipv4.ip_local_reserved_ports"),
    (
        29,
        "net.ipv4.tcp_keepalive_time net.ipv4.tcp_fin_timeout net.ipv4.tcp_keepalive_intvl net.ipv4.tcp_keepalive_probes",
    ),
    (32, "net.ipv4.tcp_rmem net.ipv4.tcp_wmem"),
];
const SELINUX_TYPES: [(u32, &str); 2] =
    [(0, "container_t container_init_t container_kvm_t"), (31, "container_engine_t")];
const HANDLERS: [&str; 5] =
    ["livenessProbe", "readinessProbe", "startupProbe", "lifecycle.postStart", "lifecycle.preStop"];

pub(super) struct Violation<'p> {
    pub(super) control: &'static str,
    /// With `[*]` for each index.
    pub(super) field: String,
    pub(super) container: Option<&'p Json>,
    /// What the field must not hold. Without any, it is missing or must not be there at all.
    pub(super) values: Vec<String>,
}

impl fmt::Display for Violation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place =
            self.container.map_or("[*]".to_owned(), |it| format!("[{}]", text(&it["name"])));
        write!(f, "{}: {}", self.control, self.field.replacen("[*]", &place, 1))?;
        if self.values.is_empty() { Ok(()) } else { write!(f, " is {}", self.values.join(", ")) }
    }
}

/// The Pod's spec or one container, and what was found in it.
struct Part<'p> {
    value: &'p Json,
    path: String,
    is_container: bool,
    version: u32,
    found: Vec<Violation<'p>>,
}

pub(super) fn run(pod: &Json, level: Level, version: u32) -> Vec<Violation<'_>> {
    if level == Level::Privileged {
        return Vec::new();
    }
    let spec = &pod["spec"];
    let part =
        |value, path, is_container| Part { value, path, is_container, version, found: Vec::new() };
    let mut parts = vec![part(spec, "spec".to_owned(), false)];
    for group in ["initContainers", "containers", "ephemeralContainers"] {
        parts.extend(
            items(&spec[group]).iter().map(|it| part(it, format!("spec.{group}[*]"), true)),
        );
    }
    for part in &mut parts {
        part.baseline();
        if level == Level::Restricted {
            part.restricted(spec);
        }
    }
    parts.into_iter().flat_map(|part| part.found).chain(annotations(pod, version)).collect()
}

impl Part<'_> {
    fn baseline(&mut self) {
        let version = self.version;
        let is_listed_by_now = |table: &[(u32, &str)], value: &str| {
            table.iter().any(|(since, names)| version >= *since && lists(names, value))
        };
        let is_off = |value: &str| value == "false";
        self.allow("HostProcess", "securityContext.windowsOptions.hostProcess", is_off);
        self.allow("AppArmor", "securityContext.appArmorProfile.type", |it| lists(PROFILES, it));
        self.allow("SELinux", "securityContext.seLinuxOptions.user", str::is_empty);
        self.allow("SELinux", "securityContext.seLinuxOptions.role", str::is_empty);
        self.allow("SELinux", "securityContext.seLinuxOptions.type", |it| {
            it.is_empty() || is_listed_by_now(&SELINUX_TYPES, it)
        });
        if version >= 19 {
            self.allow("Seccomp", "securityContext.seccompProfile.type", |it| lists(PROFILES, it));
        }
        if !self.is_container {
            for field in ["hostNetwork", "hostPID", "hostIPC"] {
                self.allow("Host Namespaces", field, is_off);
            }
            self.allow("Sysctls", "securityContext.sysctls[*].name", |it| {
                is_listed_by_now(&SYSCTLS, it)
            });
            for volume in
                items(&self.value["volumes"]).iter().filter(|it| it["hostPath"].is_object())
            {
                self.report(
                    "HostPath Volumes",
                    "volumes[*].hostPath",
                    spell(&volume["hostPath"]["path"]),
                );
            }
            return;
        }
        self.allow("Privileged Containers", "securityContext.privileged", is_off);
        self.allow("Capabilities", "securityContext.capabilities.add", |it| {
            lists(CAPABILITIES, it)
        });
        self.allow("Host Ports", "ports[*].hostPort", |it| it == "0");
        self.allow("/proc Mount Type", "securityContext.procMount", |it| it == "Default");
        for handler in HANDLERS.iter().filter(|_| version >= 34) {
            for action in ["httpGet", "tcpSocket"] {
                let field = format!("{handler}.{action}.host");
                self.allow("Host Probes / Lifecycle Hooks", &field, str::is_empty);
            }
        }
    }

    fn restricted(&mut self, spec: &Json) {
        let is_linux = self.version < 25 || spec["os"]["name"] != "windows";
        let of_pod = &spec["securityContext"];
        self.allow("Running as Non-root", "securityContext.runAsNonRoot", |it| it == "true");
        if self.version >= 23 {
            self.allow("Running as Non-root user", "securityContext.runAsUser", |it| it != "0");
        }
        if !self.is_container {
            for volume in items(&spec["volumes"]).iter().filter_map(Json::as_object) {
                let sources = volume.iter().filter(|(_, source)| source.is_object());
                for (source, _) in sources.filter(|(source, _)| !lists(VOLUME_TYPES, source)) {
                    self.report("Volume Types", &format!("volumes[*].{source}"), Vec::new());
                }
            }
            return;
        }
        if of_pod["runAsNonRoot"] != true {
            self.require("Running as Non-root", "securityContext.runAsNonRoot", Vec::new());
        }
        if self.version >= 8 && is_linux {
            let field = "securityContext.allowPrivilegeEscalation";
            // Kyverno's exclusions know an unset field by this word, if there is a securityContext.
            let unset = self.value["securityContext"].is_object().then(|| "nil".to_owned());
            self.require("Privilege Escalation", field, Vec::from_iter(unset));
            self.allow("Privilege Escalation", field, |it| it == "false");
        }
        if self.version >= 19
            && is_linux
            && !lists(PROFILES, text(&of_pod["seccompProfile"]["type"]))
        {
            self.require("Seccomp", "securityContext.seccompProfile.type", Vec::new());
        }
        if self.version >= 22 && is_linux {
            let dropped = spell(&self.value["securityContext"]["capabilities"]["drop"]);
            if !dropped.iter().any(|it| it == "ALL") {
                self.report("Capabilities", "securityContext.capabilities.drop", dropped);
            }
            // This takes the place of the baseline's finding.
            self.found.retain(|it| !it.field.ends_with("capabilities.add"));
            self.allow("Capabilities", "securityContext.capabilities.add", |it| {
                it == "NET_BIND_SERVICE"
            });
        }
    }

    /// Reports the values of a field that are not allowed. An unset field has none.
    fn allow(&mut self, control: &'static str, field: &str, is_allowed: impl Fn(&str) -> bool) {
        for value in select(self.value, field) {
            let forbidden: Vec<_> = spell(value).into_iter().filter(|it| !is_allowed(it)).collect();
            if !forbidden.is_empty() {
                self.report(control, field, forbidden);
            }
        }
    }

    fn require(&mut self, control: &'static str, field: &str, values: Vec<String>) {
        if select(self.value, field).iter().all(|value| value.is_null()) {
            self.report(control, field, values);
        }
    }

    fn report(&mut self, control: &'static str, field: &str, values: Vec<String>) {
        let container = self.is_container.then_some(self.value);
        self.found.push(Violation {
            control,
            field: format!("{}.{field}", self.path),
            container,
            values,
        });
    }
}

/// The profiles that older Pods ask for by annotations.
fn annotations(pod: &Json, version: u32) -> impl Iterator<Item = Violation<'_>> {
    let all = pod["metadata"]["annotations"].as_object().into_iter().flatten();
    all.filter_map(move |(key, value)| {
        let (prefix, _) = key.split_once('/')?;
        let (control, also_allowed) = match prefix.trim_start_matches("container.") {
            "apparmor.security.beta.kubernetes.io" if prefix.starts_with("container.") => {
                ("AppArmor", "")
            }
            "seccomp.security.alpha.kubernetes.io" if version < 19 => ("Seccomp", "docker/default"),
            _ => return None,
        };
        let profile = text(value);
        let is_allowed = ["runtime/default", also_allowed].contains(&profile)
            || profile.starts_with("localhost/");
        let field = format!("metadata.annotations[{key}]");
        (!is_allowed).then(|| Violation { control, field, container: None, values: spell(value) })
    })
}

/// The values at a dotted path, which may go through one list.
fn select<'p>(holder: &'p Json, path: &str) -> Vec<&'p Json> {
    let at = |holder: &'p Json, path: &str| path.split('.').fold(holder, |value, key| &value[key]);
    match path.split_once("[*].") {
        Some((list, rest)) => items(at(holder, list)).iter().map(|item| at(item, rest)).collect(),
        None => vec![at(holder, path)],
    }
}

fn spell(value: &Json) -> Vec<String> {
    match value {
        Json::Null => Vec::new(),
        Json::String(text) => vec![text.clone()],
        Json::Array(items) => items.iter().flat_map(spell).collect(),
        other => vec![other.to_string()],
    }
}

fn lists(names: &str, name: &str) -> bool {
    names.split(' ').any(|listed| listed == name)
}

fn items(list: &Json) -> &[Json] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Json) -> &str {
    value.as_str().unwrap_or_default()
}
