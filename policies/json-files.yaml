# A file named *.json that doesn't parse, often because a shell or a template ate its quotes.
# Readers of such files may take more than JSON, so these pass: an empty or binary file, a byte order mark,
# comments, a template, and one object on each line.
apiVersion: lanyard.dev/v1alpha1
kind: AdmissionPolicy
metadata:
  name: json-files
spec:
  validationActions: [Warn]
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [secrets]}
  matchConditions:
    - name: has-data
      expression: has(object.data)
  variables:
    - name: written
      expression: >-
        object.data.filter(key, key.endsWith('.json') && object.data[key] != null &&
          (oldObject == null || oldObject.?data[?key] != object.data[?key]))
    - name: files
      expression: "variables.written.transformMapEntry(i, key, {key: base64.decode(object.data[key])})"
    - name: unparsed
      expression: variables.files.transformMap(key, file, !isJSON(file) && isUTF8(file), string(file))
    - name: plain
      expression: variables.unparsed.transformMap(key, text, !text.matches('(^|\\s)/[/*]|\\{\\{|\\$\\{'), text)
    - name: faulty
      expression: >-
        variables.plain.transformList(key, text,
          text.trim() != '' && !text.startsWith('\uFEFF') && !text.contains('}\n{') && !text.contains('}\r\n{'),
          key)
  validations:
    - expression: variables.faulty == []
      message: a file named *.json is not valid JSON; check it with `jq`
      messageExpression: >-
        variables.faulty.join(', ') + ': not valid JSON; check it with `jq`'
