# One workload for each case, in a namespace of its own. Its pods read the Secret `db`, another key of the Secret
# `keyed`, and the ConfigMap `settings`. A volume that nothing mounts names the Secret `unmounted`. It does not refer to
# the Secrets `db-replica` and `other`, or to the ConfigMap `other`. The test changes each of them in turn, then
# creates the Secret `db-new`, changes it, and deletes it.
#   own, template  the annotations of the workload and of its pod template
#   inputs         the annotations of a Secret or ConfigMap
#   both           the steps at which Reloader and Lanyard restart it
#   reloader, lanyard  those at which only one does. docs/reloader.md lists each kind of difference.
- name: none
- name: auto
  own: &auto {reloader.stakater.com/auto: "true"}
  both: [secret/db, configmap/settings]
  reloader: [secret/keyed]
  lanyard: [secret/unmounted]
- {name: stateful-set, kind: StatefulSet, own: *auto, both: [secret/db, configmap/settings], reloader: [secret/keyed], lanyard: [secret/unmounted]}
- {name: daemon-set, kind: DaemonSet, template: *auto, both: [secret/db, configmap/settings], reloader: [secret/keyed], lanyard: [secret/unmounted]}
- {name: auto-false, own: {reloader.stakater.com/auto: "false"}, template: *auto}
- {name: auto-yes, own: {reloader.stakater.com/auto: "yes"}}
- {name: auto-one, own: {configmap.reloader.stakater.com/auto: "1"}, both: [configmap/settings]}
- name: secret-auto
  own: {secret.reloader.stakater.com/auto: "True", reloader.stakater.com/auto: "false"}
  both: [secret/db]
  reloader: [secret/keyed]
  lanyard: [secret/unmounted]
- name: the-template-counts-for-each-kind
  own: {secret.reloader.stakater.com/reload: other}
  template: *auto
  both: [secret/other, configmap/settings]
- name: names
  own: {secret.reloader.stakater.com/reload: " keyed, other ,,absent", configmap.reloader.stakater.com/reload: other}
  both: [secret/keyed, secret/other, configmap/other]
- name: patterns
  template: {secret.reloader.stakater.com/reload: "db-.*", configmap.reloader.stakater.com/reload: "set+ings|x"}
  both: [secret/db-replica, secret/db-new, configmap/settings]
  lanyard: [create, delete]
- {name: anchored, own: {secret.reloader.stakater.com/reload: "d.,replica,b-.*"}, both: [secret/db]}
- {name: broken-pattern, own: {secret.reloader.stakater.com/reload: "db-(,other"}, both: [secret/other]}
- name: search
  own: {reloader.stakater.com/search: "true"}
  inputs:
    secret/db: &match {reloader.stakater.com/match: "true"}
    secret/other: *match
    configmap/settings: {reloader.stakater.com/match: "True"}
  both: [secret/db]
- {name: search-is-exact, own: {reloader.stakater.com/search: "True"}, inputs: {secret/db: *match}}
- name: search-and-name
  own: {reloader.stakater.com/search: "true", secret.reloader.stakater.com/reload: db}
  inputs: {configmap/settings: *match}
  both: [secret/db, configmap/settings]
- name: excluded
  own:
    reloader.stakater.com/auto: "true"
    secret.reloader.stakater.com/reload: "db-.*,other"
    secrets.exclude.reloader.stakater.com/reload: "keyed, unmounted,other,db-new,d."
    configmaps.exclude.reloader.stakater.com/reload: settings
  both: [secret/db, secret/db-replica]
- name: excluded-on-the-template
  template: {configmap.reloader.stakater.com/auto: "true", configmaps.exclude.reloader.stakater.com/reload: settings}
  both: [configmap/settings]
- name: ignored
  own: {configmap.reloader.stakater.com/auto: "true", secret.reloader.stakater.com/reload: "db,other,db-r.*"}
  inputs:
    configmap/settings: &ignore {reloader.stakater.com/ignore: "true"}
    secret/db: *ignore
    secret/db-replica: *ignore
    secret/other: {reloader.stakater.com/ignore: "false"}
  both: [secret/other]
- name: exempt
  own: {configmap.reloader.stakater.com/auto: "true"}
  inputs: {configmap/settings: {lanyard.dev/restart: "false"}}
  reloader: [configmap/settings]
- name: bad-pause-period
  own: {configmap.reloader.stakater.com/auto: "true", deployment.reloader.stakater.com/pause-period: soon}
  lanyard: [configmap/settings]
