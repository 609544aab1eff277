# The name rule and the quota decision for OPA. Services and quotas are indexed by namespace.
package system

request := input.request

name := request.object.metadata.name

denials contains sprintf("the name has %d characters, and 53 is the limit", [count(name)]) if {
	request.resource.group == "serving.kserve.io"
	count(name) > 53
}

denials contains sprintf("%q is no name for a Service", [name]) if {
	request.resource.group == "serving.kserve.io"
	not regex.match(`^[a-z]([-a-z0-9]*[a-z0-9])?$`, name)
}

gpus(spec) := spec.replicas * spec.resources.gpu

denials contains sprintf("%s needs %d GPUs, %d are used", [name, needed, used]) if {
	request.resource.group == "inference.llmkube.dev"
	limit := data.quotas[request.namespace].gpuCount
	needed := gpus(request.object.spec)
	used := sum([gpus(other.spec) | some key, other in data.services[request.namespace]; key != name])
	used + needed > limit
}

main := {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}

response := {"uid": request.uid, "allowed": true} if {
	count(denials) == 0
} else := {"uid": request.uid, "allowed": false, "status": {"code": 403, "message": concat("\n", denials)}}
