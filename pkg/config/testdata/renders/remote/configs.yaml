ignition: {version: 3.4.0, security: {tls: {certificateAuthorities: [{source: "data:,a"}, {source: "https://ca.example"}]}}}
storage:
  files:
    - {path: /a, contents: {source: "https://a.example", httpHeaders: [{name: A, value: a}, {name: B, value: b}]}}
    - {path: /b, contents: {source: "https://b.example", httpHeaders: [{name: A, value: a}]}}
---
ignition: {version: 3.4.0, security: {tls: {certificateAuthorities: [{source: "data:,b"}, {source: "data:,a"}]}}}
storage:
  files:
    - {path: /a, contents: {source: "https://a.example", httpHeaders: [{name: C, value: c}, {name: A}]}}
    - {path: /b, contents: {source: "https://other.example"}}
---
ignition: {version: 3.4.0, config: {merge: [{source: "https://include.example"}]}}
storage: {files: [{path: /b, contents: {source: "https://b.example"}}]}
---
ignition: {version: 3.4.0, config: {merge: [{source: "https://include.example"}]}}
storage: {files: [{path: /a, mode: 384}]}
