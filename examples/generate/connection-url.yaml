# Builds <name>-url from the Secret that a Service's annotation example.com/login names.
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata: {name: connection-url}
spec:
  parent:
    apiVersion: v1
    kind: Service
    when: "object.metadata.?annotations[?'example.com/login'].hasValue()"
  references:
    - name: login
      paths: ["$.metadata.annotations['example.com/login']"]
      requiredKeys: [username, password]
      sendData: true
  onChange:
    generate:
      - apiVersion: v1
        kind: Secret
        # It writes each byte of the two as %xx, so that no character can end its part of the URL.
        expression: |
          related.login.map(s, {
            'metadata': {'name': object.metadata.name + '-url'},
            'stringData': {'url': 'postgres://%s@%s.%s'.format([
              [s.data.username, s.data.password]
                .map(value, '%x'.format([base64.decode(value)]).findAll('..').map(byte, '%' + byte).join())
                .join(':'),
              object.metadata.name,
              object.metadata.namespace
            ])}
          })
