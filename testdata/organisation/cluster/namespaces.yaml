# A namespace for each of the twelve teams, and one that no team has claimed.
apiVersion: v1
kind: Namespace
metadata: {name: vision}
---
apiVersion: v1
kind: Namespace
metadata: {name: speech}
---
apiVersion: v1
kind: Namespace
metadata: {name: language}
---
apiVersion: v1
kind: Namespace
metadata: {name: robotics}
---
apiVersion: v1
kind: Namespace
metadata: {name: search}
---
apiVersion: v1
kind: Namespace
metadata: {name: chat}
---
apiVersion: v1
kind: Namespace
metadata: {name: ads}
---
apiVersion: v1
kind: Namespace
metadata: {name: support}
---
apiVersion: v1
kind: Namespace
metadata: {name: fraud}
---
apiVersion: v1
kind: Namespace
metadata: {name: forecast}
---
apiVersion: v1
kind: Namespace
metadata: {name: data}
---
apiVersion: v1
kind: Namespace
metadata: {name: tools}
---
apiVersion: v1
kind: Namespace
metadata: {name: sandbox}
