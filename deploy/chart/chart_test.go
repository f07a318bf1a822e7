package chart_test

import (
	"bytes"
	"errors"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

var needed = []string{"image.repository=stepwind", "image.tag=1", "remote=s3://runs/a?endpoint=http://s3:9000&region=r", "secret=keys"}

// helm runs a command on the chart. None that it is used for asks a cluster.
func helm(t *testing.T, command string, values ...string) (string, error) {
	if _, err := exec.LookPath("helm"); err != nil {
		t.Skip("the chart is NOT tested: helm is not on PATH")
	}
	args := append(strings.Fields(command), ".", "--namespace=lab")
	for _, value := range values {
		args = append(args, "--set", value)
	}
	run := exec.CommandContext(t.Context(), "helm", args...)
	run.Env = []string{"HOME=" + t.TempDir(), "KUBECONFIG=" + filepath.Join(t.TempDir(), "none")}
	output, err := run.CombinedOutput()
	return string(output), err
}

// objects has the rendered objects by KIND/NAME.
type objects map[string]any

func render(t *testing.T, values ...string) objects {
	values = slices.Concat(needed, values)
	output, err := helm(t, "lint --strict --kube-version=1.34.0", values...)
	require.NoError(t, err, output)
	output, err = helm(t, "template eval --kube-version=1.34.0", values...)
	require.NoError(t, err, output)
	all := objects{}
	for decoder := yaml.NewDecoder(bytes.NewBufferString(output)); ; {
		var object map[string]any
		if err := decoder.Decode(&object); errors.Is(err, io.EOF) {
			return all
		} else {
			require.NoError(t, err)
		}
		all[at(object, "kind").(string)+"/"+at(object, "metadata.name").(string)] = object
	}
}

// at follows a path of keys and indexes, and returns nil where it leads nowhere.
func at(value any, path string) any {
	for key := range strings.SplitSeq(path, ".") {
		list, _ := value.([]any)
		if i, err := strconv.Atoi(key); err == nil && i < len(list) {
			value = list[i]
		} else {
			fields, _ := value.(map[string]any)
			value = fields[key]
		}
	}
	return value
}

func (o objects) pod(role string) any { return at(o["Deployment/eval-"+role], "spec.template.spec") }

func names(list any) (found []any) {
	for _, item := range list.([]any) {
		found = append(found, at(item, "name"))
	}
	return found
}

func requireRestricted(t *testing.T, container any) {
	t.Helper()
	require.Equal(t, map[string]any{
		"readOnlyRootFilesystem": true, "allowPrivilegeEscalation": false,
		"capabilities": map[string]any{"drop": []any{"ALL"}}, "seccompProfile": map[string]any{"type": "RuntimeDefault"},
	}, at(container, "securityContext"))
}

func TestTheDefaults(t *testing.T) {
	all := render(t)
	require.Len(t, all, 11, "two each of Deployment, ServiceAccount, Role, RoleBinding and PodDisruptionBudget, and a Service")
	for role, verbs := range map[string][]any{"recorder": {"get", "create", "update", "delete"}, "gateway": {"list", "watch", "delete"}} {
		require.Equal(t, []any{map[string]any{"apiGroups": []any{"coordination.k8s.io"}, "resources": []any{"leases"}, "verbs": verbs}}, at(all["Role/eval-"+role], "rules"))
		pod := all.pod(role)
		require.Equal(t, "eval-"+role, at(pod, "serviceAccountName"))
		require.Equal(t, true, at(pod, "securityContext.runAsNonRoot"))
		require.Equal(t, "/readyz", at(pod, "containers.0.readinessProbe.httpGet.path"))
		require.NotNil(t, at(pod, "containers.0.resources.limits.memory"))
		require.Subset(t, at(pod, "containers.0.args"), []any{role, "--fleet=eval", "s3://runs/a?endpoint=http://s3:9000&region=r"})
		require.Contains(t, names(at(pod, "containers.0.env")), "STEPWIND_FLEET_KEY")
	}
	recorder, gateway := all.pod("recorder"), all.pod("gateway")
	require.Equal(t, false, at(recorder, "hostUsers"))
	require.Nil(t, at(recorder, "containers.0.securityContext.privileged"))
	require.Equal(t, map[string]any{"drop": []any{"ALL"}}, at(recorder, "containers.0.securityContext.capabilities"))
	require.NotContains(t, names(at(recorder, "containers.0.env")), "STEPWIND_TOKEN")
	requireRestricted(t, at(gateway, "containers.0"))
	require.Subset(t, at(gateway, "containers.0.args"), []any{"--host-name=eval-gateway", "--host-name=eval-gateway.lab.svc.cluster.local"})
}

func TestEveryOption(t *testing.T) {
	all := render(t, "recorder.privileges=privileged", "recorder.durable=true", "recorder.drainSeconds=300", "recorder.args={--cpus,2}", "recorder.autoscaling.enabled=true",
		"images={one,two}", "imagesSecret=registries", "bucketSecret=aws", "e2bDomain=sandboxes.test", "gateway.tlsSecret=pair", "gateway.ingress.host=runs.test",
		"prune.enabled=true", "networkPolicy.enabled=true", "env[0].name=SSL_CERT_FILE", "env[0].value=/ca/ca.pem",
		"volumes[0].name=ca", "volumes[0].configMap.name=ca", "volumeMounts[0].name=ca", "volumeMounts[0].mountPath=/ca")
	recorder, gateway, prune := all.pod("recorder"), all.pod("gateway"), at(all["CronJob/eval-prune"], "spec.jobTemplate.spec.template.spec")
	require.Nil(t, at(recorder, "hostUsers"))
	require.Equal(t, true, at(recorder, "containers.0.securityContext.privileged"))
	require.Equal(t, 420, at(recorder, "terminationGracePeriodSeconds"))
	require.Subset(t, at(recorder, "containers.0.args"), []any{"--durable", "--drain-time=300s", "--cpus", "2", "--e2b-domain=sandboxes.test"})
	require.Nil(t, at(all["Deployment/eval-recorder"], "spec.replicas"), "an upgrade would undo the autoscaler's choice")
	require.Equal(t, 30, at(all["HorizontalPodAutoscaler/eval-recorder"], "spec.maxReplicas"))
	require.Subset(t, at(gateway, "containers.0.args"), []any{"--host-name=runs.test", "--tls-cert=/run/tls/tls.crt"})
	require.Equal(t, "*.sandboxes.test", at(all["Ingress/eval-gateway"], "spec.rules.1.host"))
	require.Equal(t, at(all["Service/eval-gateway"], "spec.selector"), at(all["NetworkPolicy/eval-recorder"], "spec.ingress.0.from.0.podSelector.matchLabels"))
	require.Equal(t, "--older-than=30d", at(prune, "containers.0.args.2"))
	requireRestricted(t, at(prune, "containers.0"))
	for _, pod := range []any{recorder, gateway} {
		require.Equal(t, []any{"image", "add", "two"}, at(pod, "initContainers.1.args"))
		require.Subset(t, names(at(pod, "volumes")), names(at(pod, "initContainers.1.volumeMounts")))
		requireRestricted(t, at(pod, "initContainers.1"))
	}
	for _, pod := range []any{recorder, gateway, prune} {
		require.Equal(t, "aws", at(pod, "containers.0.envFrom.0.secretRef.name"))
		require.Contains(t, names(at(pod, "containers.0.env")), "SSL_CERT_FILE")
		require.ElementsMatch(t, slices.DeleteFunc(names(at(pod, "volumes")), func(name any) bool { return name == "registries" }), names(at(pod, "containers.0.volumeMounts")))
	}
}

func TestFirecrackerNeedsOnlyTheDevice(t *testing.T) {
	recorder := render(t, "recorder.kvm.resource=devices/kvm", "recorder.kvm.group=107").pod("recorder")
	requireRestricted(t, at(recorder, "containers.0"))
	require.Nil(t, at(recorder, "hostUsers"))
	require.Equal(t, []any{1, 107}, []any{at(recorder, "containers.0.resources.limits.devices/kvm"), at(recorder, "securityContext.supplementalGroups.0")})
}

func TestBadValuesAreNamed(t *testing.T) {
	for value, message := range map[string]string{
		"image.repository=": "set image.repository", "image.tag=": "set image.tag", "remote=": "set remote", "secret=": "set secret",
		"remote=/mnt/runs": "remote", "recorder.replica=2": "replica", "recorder.privileges=all": "privileges", "recorder.idleTimeout=2": "idleTimeout",
	} {
		output, err := helm(t, "template eval --kube-version=1.34.0", append(slices.Clone(needed), value)...)
		require.Error(t, err, value)
		require.Contains(t, output, message)
	}
	output, err := helm(t, "template eval --kube-version=1.31.0", needed...)
	require.Error(t, err)
	require.Contains(t, output, "set recorder.privileges=privileged")
}
