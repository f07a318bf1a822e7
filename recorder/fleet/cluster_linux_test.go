package fleet_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	coordination "k8s.io/api/coordination/v1"

	"github.com/stepwind/stepwind/vmm/vmmtest"
)

// cluster is a real API server and etcd, on loopback. It has no nodes, so the test runs the chart's pods as processes.
type cluster struct {
	t                  *testing.T
	server, kubeconfig string
	secrets            map[string]string
	pods               int
}

func startCluster(t *testing.T) *cluster {
	for _, program := range []string{"etcd", "kube-apiserver", "kubectl", "helm"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skipf("Kubernetes is NOT tested: %s is not on PATH; docs/developing.md says where to get it", program)
		}
	}
	dir, etcd, address := t.TempDir(), "http://"+freeAddress(t), freeAddress(t)
	startProcess(t, nil, "etcd", "--data-dir", filepath.Join(dir, "etcd"), "--listen-client-urls", etcd, "--advertise-client-urls", etcd,
		"--listen-peer-urls", "http://"+freeAddress(t), "--unsafe-no-fsync")
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	encoded, err := x509.MarshalECPrivateKey(key)
	require.NoError(t, err)
	admin, keyFile, tokens := rand.Text(), filepath.Join(dir, "key.pem"), filepath.Join(dir, "tokens.csv")
	require.NoError(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: encoded}), 0o600))
	require.NoError(t, os.WriteFile(tokens, []byte(admin+",admin,admin,system:masters\n"), 0o600))
	_, port, _ := strings.Cut(address, ":")
	server := startProcess(t, nil, "kube-apiserver", "--etcd-servers", etcd, "--cert-dir", dir, "--bind-address=127.0.0.1", "--secure-port", port,
		"--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24",
		"--authorization-mode=RBAC", "--token-auth-file", tokens, "--service-account-issuer=test", "--service-account-key-file", keyFile, "--service-account-signing-key-file", keyFile)
	c := &cluster{t: t, server: "https://" + address, secrets: map[string]string{"STEPWIND_TOKEN": testToken, "STEPWIND_FLEET_KEY": testKey}}
	c.kubeconfig = writeKubeconfig(t, c.server, admin)
	server.await(t, func() bool { return c.command("kubectl", "get", "namespace", "default").Run() == nil })
	return c
}

func (c *cluster) command(program string, args ...string) *exec.Cmd {
	command := exec.Command(program, args...)
	command.Env = append(os.Environ(), "KUBECONFIG="+c.kubeconfig, "HOME="+filepath.Dir(c.kubeconfig))
	return command
}

func (c *cluster) run(program string, args ...string) []byte {
	c.t.Helper()
	command, stderr := c.command(program, args...), new(strings.Builder)
	command.Stderr = stderr
	out, err := command.Output()
	require.NoError(c.t, err, stderr)
	return out
}

func (c *cluster) ownerOf(session string) string {
	var list coordination.LeaseList
	require.NoError(c.t, json.Unmarshal(c.run("kubectl", "get", "leases", "-o", "json"), &list))
	return ownerAmong(list.Items, session)
}

// deployment is what the API server has of one of the chart's, with a kubeconfig for its service account.
type deployment struct {
	kubeconfig string
	Spec       struct {
		Template struct {
			Spec struct {
				ServiceAccountName string
				Containers         []struct {
					Args []string
					Env  []struct{ Name, Value string }
				}
			}
		}
	}
}

func (c *cluster) deployment(name string) (d deployment) {
	require.NoError(c.t, json.Unmarshal(c.run("kubectl", "get", "deployment", name, "-o", "json"), &d))
	token := c.run("kubectl", "create", "token", d.Spec.Template.Spec.ServiceAccountName)
	d.kubeconfig = writeKubeconfig(c.t, c.server, strings.TrimSpace(string(token)))
	return d
}

// start runs a deployment's container as a kubelet would, but on loopback. It returns the pod's name too.
func (c *cluster) start(d deployment, more ...string) (string, *podProcess) {
	c.pods++
	container := d.Spec.Template.Spec.Containers[0]
	name, env := fmt.Sprint(container.Args[0], "-", c.pods), []string{"KUBECONFIG=" + d.kubeconfig}
	for _, variable := range container.Env {
		env = append(env, variable.Name+"="+variable.Value+c.secrets[variable.Name])
	}
	var args []string
	for _, arg := range container.Args {
		args = append(args, strings.ReplaceAll(arg, "$(POD_NAME)", name))
	}
	return name, startPod(c.t, env, filepath.Join(vmmtest.Programs(c.t), "stepwind"), append(args, more...)...)
}
