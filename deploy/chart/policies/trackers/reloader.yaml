# Restarts workloads by Reloader's annotations, so that their manifests can stay as they are. docs/reloader.md has the
# steps and the differences. The three Trackers are alike, except that only a Deployment has a pause period.
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata:
  name: reloader-deployments
spec:
  parent:
    apiVersion: apps/v1
    kind: Deployment
    when: >-
      variables.settings.exists(kind, variables.auto[kind] || variables.search[kind] || size(variables.reload[kind]) > 0)
  variables:
    - name: own
      expression: object.metadata.?annotations.orValue({})
    # This and the rest are maps, from 'secret' and 'configmap'. The pod template counts only if the workload has none
    # of the four annotations for that kind.
    - name: settings
      expression: >-
        ['secret', 'configmap'].transformMapEntry(i, kind, {kind:
          [kind + '.reloader.stakater.com/reload', kind + '.reloader.stakater.com/auto',
           'reloader.stakater.com/auto', 'reloader.stakater.com/search'].exists(key, key in variables.own)
          ? variables.own : object.?spec.?template.?metadata.?annotations.orValue({})})
    - name: auto
      expression: >-
        variables.settings.transformMap(kind, settings, ['', kind + '.'].exists(prefix,
          settings[?prefix + 'reloader.stakater.com/auto'].orValue('') in ['1', 't', 'T', 'true', 'True', 'TRUE']))
    - name: search
      expression: >-
        variables.settings.transformMap(kind, settings, settings[?'reloader.stakater.com/search'].orValue('') == 'true')
    # Each entry is a pattern. One that is only a name needs no list of the namespace.
    - name: reload
      expression: >-
        variables.settings.transformMap(kind, settings,
          settings[?kind + '.reloader.stakater.com/reload'].orValue('').split(',').map(entry, entry.trim())
            .map(entry, entry != '', entry.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
              ? {'name': dyn(entry), 'optional': dyn(true)} : {'namePattern': dyn('^' + entry + '$')}))
    - name: excluded
      expression: >-
        variables.settings.transformMap(kind, settings,
          variables.own[?kind + 's.exclude.reloader.stakater.com/reload'].orValue('').split(',').map(name, name.trim()))
  references:
    - name: namedSecrets
      expression: variables.reload.secret
      exclude: variables.excluded.secret
      restartWhen: &notIgnored >-
        input.metadata.?annotations[?'reloader.stakater.com/ignore'].orValue('') != 'true' &&
        input.metadata.?annotations[?'lanyard.dev/restart'].orValue('') != 'false'
    - name: secrets
      when: variables.auto.secret
      paths: &secrets
        - $.spec.template.spec['containers','initContainers'][*].env[*].valueFrom.secretKeyRef
        - $.spec.template.spec['containers','initContainers'][*].envFrom[*].secretRef
        - $.spec.template.spec.volumes[*].secret
        - $.spec.template.spec.volumes[*].projected.sources[*].secret
      exclude: variables.excluded.secret
      restartWhen: *notIgnored
    - name: searchedSecrets
      when: variables.search.secret && !variables.auto.secret
      paths: *secrets
      exclude: variables.excluded.secret
      restartWhen: &matched >-
        input.metadata.?annotations[?'reloader.stakater.com/match'].orValue('') == 'true' &&
        input.metadata.?annotations[?'reloader.stakater.com/ignore'].orValue('') != 'true' &&
        input.metadata.?annotations[?'lanyard.dev/restart'].orValue('') != 'false'
    - name: namedConfigMaps
      kind: ConfigMap
      expression: variables.reload.configmap
      exclude: variables.excluded.configmap
      restartWhen: *notIgnored
    - name: configMaps
      kind: ConfigMap
      when: variables.auto.configmap
      podSpec: $.spec.template.spec
      exclude: variables.excluded.configmap
      restartWhen: *notIgnored
    - name: searchedConfigMaps
      kind: ConfigMap
      when: variables.search.configmap && !variables.auto.configmap
      podSpec: $.spec.template.spec
      exclude: variables.excluded.configmap
      restartWhen: *matched
  onChange:
    restart:
      delayExpression: variables.own[?'deployment.reloader.stakater.com/pause-period'].orValue('')
---
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata:
  name: reloader-stateful-sets
spec:
  parent:
    apiVersion: apps/v1
    kind: StatefulSet
    when: >-
      variables.settings.exists(kind, variables.auto[kind] || variables.search[kind] || size(variables.reload[kind]) > 0)
  variables:
    - name: own
      expression: object.metadata.?annotations.orValue({})
    - name: settings
      expression: >-
        ['secret', 'configmap'].transformMapEntry(i, kind, {kind:
          [kind + '.reloader.stakater.com/reload', kind + '.reloader.stakater.com/auto',
           'reloader.stakater.com/auto', 'reloader.stakater.com/search'].exists(key, key in variables.own)
          ? variables.own : object.?spec.?template.?metadata.?annotations.orValue({})})
    - name: auto
      expression: >-
        variables.settings.transformMap(kind, settings, ['', kind + '.'].exists(prefix,
          settings[?prefix + 'reloader.stakater.com/auto'].orValue('') in ['1', 't', 'T', 'true', 'True', 'TRUE']))
    - name: search
      expression: >-
        variables.settings.transformMap(kind, settings, settings[?'reloader.stakater.com/search'].orValue('') == 'true')
    - name: reload
      expression: >-
        variables.settings.transformMap(kind, settings,
          settings[?kind + '.reloader.stakater.com/reload'].orValue('').split(',').map(entry, entry.trim())
            .map(entry, entry != '', entry.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
              ? {'name': dyn(entry), 'optional': dyn(true)} : {'namePattern': dyn('^' + entry + '$')}))
    - name: excluded
      expression: >-
        variables.settings.transformMap(kind, settings,
          variables.own[?kind + 's.exclude.reloader.stakater.com/reload'].orValue('').split(',').map(name, name.trim()))
  references:
    - name: namedSecrets
      expression: variables.reload.secret
      exclude: variables.excluded.secret
      restartWhen: &notIgnored >-
        input.metadata.?annotations[?'reloader.stakater.com/ignore'].orValue('') != 'true' &&
        input.metadata.?annotations[?'lanyard.dev/restart'].orValue('') != 'false'
    - name: secrets
      when: variables.auto.secret
      paths: &secrets
        - $.spec.template.spec['containers','initContainers'][*].env[*].valueFrom.secretKeyRef
        - $.spec.template.spec['containers','initContainers'][*].envFrom[*].secretRef
        - $.spec.template.spec.volumes[*].secret
        - $.spec.template.spec.volumes[*].projected.sources[*].secret
      exclude: variables.excluded.secret
      restartWhen: *notIgnored
    - name: searchedSecrets
      when: variables.search.secret && !variables.auto.secret
      paths: *secrets
      exclude: variables.excluded.secret
      restartWhen: &matched >-
        input.metadata.?annotations[?'reloader.stakater.com/match'].orValue('') == 'true' &&
        input.metadata.?annotations[?'reloader.stakater.com/ignore'].orValue('') != 'true' &&
        input.metadata.?annotations[?'lanyard.dev/restart'].orValue('') != 'false'
    - name: namedConfigMaps
      kind: ConfigMap
      expression: variables.reload.configmap
      exclude: variables.excluded.configmap
      restartWhen: *notIgnored
    - name: configMaps
      kind: ConfigMap
      when: variables.auto.configmap
      podSpec: $.spec.template.spec
      exclude: variables.excluded.configmap
      restartWhen: *notIgnored
    - name: searchedConfigMaps
      kind: ConfigMap
      when: variables.search.configmap && !variables.auto.configmap
      podSpec: $.spec.template.spec
      exclude: variables.excluded.configmap
      restartWhen: *matched
  onChange:
    restart: {}
---
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata:
  name: reloader-daemon-sets
spec:
  parent:
    apiVersion: apps/v1
    kind: DaemonSet
    when: >-
      variables.settings.exists(kind, variables.auto[kind] || variables.search[kind] || size(variables.reload[kind]) > 0)
  variables:
    - name: own
      expression: object.metadata.?annotations.orValue({})
    - name: settings
      expression: >-
        ['secret', 'configmap'].transformMapEntry(i, kind, {kind:
          [kind + '.reloader.stakater.com/reload', kind + '.reloader.stakater.com/auto',
           'reloader.stakater.com/auto', 'reloader.stakater.com/search'].exists(key, key in variables.own)
          ? variables.own : object.?spec.?template.?metadata.?annotations.orValue({})})
    - name: auto
      expression: >-
        variables.settings.transformMap(kind, settings, ['', kind + '.'].exists(prefix,
          settings[?prefix + 'reloader.stakater.com/auto'].orValue('') in ['1', 't', 'T', 'true', 'True', 'TRUE']))
    - name: search
      expression: >-
        variables.settings.transformMap(kind, settings, settings[?'reloader.stakater.com/search'].orValue('') == 'true')
    - name: reload
      expression: >-
        variables.settings.transformMap(kind, settings,
          settings[?kind + '.reloader.stakater.com/reload'].orValue('').split(',').map(entry, entry.trim())
            .map(entry, entry != '', entry.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
              ? {'name': dyn(entry), 'optional': dyn(true)} : {'namePattern': dyn('^' + entry + '$')}))
    - name: excluded
      expression: >-
        variables.settings.transformMap(kind, settings,
          variables.own[?kind + 's.exclude.reloader.stakater.com/reload'].orValue('').split(',').map(name, name.trim()))
  references:
    - name: namedSecrets
      expression: variables.reload.secret
      exclude: variables.excluded.secret
      restartWhen: &notIgnored >-
        input.metadata.?annotations[?'reloader.stakater.com/ignore'].orValue('') != 'true' &&
        input.metadata.?annotations[?'lanyard.dev/restart'].orValue('') != 'false'
    - name: secrets
      when: variables.auto.secret
      paths: &secrets
        - $.spec.template.spec['containers','initContainers'][*].env[*].valueFrom.secretKeyRef
        - $.spec.template.spec['containers','initContainers'][*].envFrom[*].secretRef
        - $.spec.template.spec.volumes[*].secret
        - $.spec.template.spec.volumes[*].projected.sources[*].secret
      exclude: variables.excluded.secret
      restartWhen: *notIgnored
    - name: searchedSecrets
      when: variables.search.secret && !variables.auto.secret
      paths: *secrets
      exclude: variables.excluded.secret
      restartWhen: &matched >-
        input.metadata.?annotations[?'reloader.stakater.com/match'].orValue('') == 'true' &&
        input.metadata.?annotations[?'reloader.stakater.com/ignore'].orValue('') != 'true' &&
        input.metadata.?annotations[?'lanyard.dev/restart'].orValue('') != 'false'
    - name: namedConfigMaps
      kind: ConfigMap
      expression: variables.reload.configmap
      exclude: variables.excluded.configmap
      restartWhen: *notIgnored
    - name: configMaps
      kind: ConfigMap
      when: variables.auto.configmap
      podSpec: $.spec.template.spec
      exclude: variables.excluded.configmap
      restartWhen: *notIgnored
    - name: searchedConfigMaps
      kind: ConfigMap
      when: variables.search.configmap && !variables.auto.configmap
      podSpec: $.spec.template.spec
      exclude: variables.excluded.configmap
      restartWhen: *matched
  onChange:
    restart: {}
---
# Warns of the annotations that the Trackers above do not follow.
apiVersion: lanyard.dev/v1alpha1
kind: AdmissionPolicy
metadata:
  name: reloader-annotations
spec:
  validationActions: [Warn]
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, statefulsets, daemonsets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
      - {apiGroups: [argoproj.io], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [rollouts]}
      - {apiGroups: [apps.openshift.io], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [deploymentconfigs]}
  matchConditions:
    # A CronJob's author has been told, and nobody reads what its controller is told.
    - name: not-a-run-of-a-cron-job
      expression: object.kind != 'Job' || !has(object.metadata.ownerReferences)
  variables:
    - name: own
      expression: object.metadata.?annotations.orValue({}).filter(key, key.contains('reloader.stakater.com/'))
    - name: template
      expression: >-
        object.?spec.?jobTemplate.?spec.or(object.?spec).?template.?metadata.?annotations.orValue({})
          .filter(key, key.contains('reloader.stakater.com/') && !key.endsWith('/last-reloaded-from'))
    - name: settings
      expression: >-
        ['reloader.stakater.com/auto', 'secret.reloader.stakater.com/auto', 'configmap.reloader.stakater.com/auto',
         'reloader.stakater.com/search', 'secret.reloader.stakater.com/reload', 'configmap.reloader.stakater.com/reload']
    - name: ownSettings
      expression: >-
        variables.settings + ['secrets.exclude.reloader.stakater.com/reload', 'configmaps.exclude.reloader.stakater.com/reload']
          + (object.kind == 'Deployment' ? ['deployment.reloader.stakater.com/pause-period'] : [])
    - name: isWorkload
      expression: object.apiVersion == 'apps/v1'
    - name: unfollowed
      expression: >-
        variables.own.filter(key, !(key in variables.ownSettings) && !key.endsWith('/paused-at')) +
        variables.template.filter(key, !(key in variables.settings)).map(key, key + ' on the pod template')
  validations:
    - expression: variables.isWorkload || size(variables.own + variables.template) == 0
      messageExpression: "'Lanyard does not restart a ' + object.kind + ' by the annotations of Reloader'"
    - expression: "!variables.isWorkload || size(variables.unfollowed) == 0"
      messageExpression: "'Lanyard does not follow ' + variables.unfollowed.sort().join(', ')"
    - expression: "!('deployment.reloader.stakater.com/paused-at' in variables.own && object.?spec.?paused.orValue(false))"
      message: Reloader has paused this Deployment, and Lanyard will not resume it
