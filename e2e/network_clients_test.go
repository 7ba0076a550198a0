//go:build e2e

package e2e

import (
	"archive/zip"
	"crypto/ed25519"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/crypto/ssh"
)

func TestNetworkNodeAndPythonRealClients(t *testing.T) {
	online(t, func(w *netWorld) {
		w.env = append(w.env, "NODE_EXTRA_CA_CERTS="+trustedCerts, "SSL_CERT_FILE="+trustedCerts)
		const node = `node -e 'for (const url of ["http://api.test", "https://api.test"]) fetch(url).then(r => console.log(r.status))'`
		const python = `python3 -c 'import urllib.request as r; print(r.urlopen("https://api.test").status)'`
		flags := allowHosts("other.test")
		w.refusedUntilFixed(node, "api.test", flags...).prints("200\n200\n")
		w.onEachRoute(func() { w.refusedUntilFixed(python, "api.test", flags...).prints("200\n") })
	})
}

func TestNetworkJavaRealClients(t *testing.T) {
	online(t, func(w *netWorld) {
		const store = "/etc/ssl/certs/java/cacerts"
		w.host("keytool -importcert -noprompt -storetype JKS -storepass changeit -keystore cacerts -file " + trustedCerts)
		w.replace(store, w.read("cacerts"))
		w.write("Get.java", `import java.net.URI;
import java.net.http.*;

class Get {
	public static void main(String[] args) throws Exception {
		var request = HttpRequest.newBuilder(URI.create("https://api.test/")).build();
		System.out.print(HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString()).body());
	}
}
`)
		w.inside("java Get.java", "--allow-host", "api.test").succeeds().prints(publicIPv4 + ":443\n")
	})
}

func TestNetworkGitRealClients(t *testing.T) {
	online(t, func(w *netWorld) {
		w.setName("git.test", publicIPv4)
		w.host("cd ..; git init -q r; cd r; echo cloned >a; git add a; git commit -qm a; git update-server-info")
		w.web.Handle("/r/", http.StripPrefix("/r/", http.FileServer(http.Dir(w.path("~/r/.git")))))
		w.onEachRoute(func() {
			w.refusedUntilFixed("git clone -q https://api.test/r /tmp/r && cat /tmp/r/a", "api.test", "--net", "allow").
				prints("cloned\n")
		})

		w.serveGitOverSSH(w.path("~/r"))
		w.env = append(w.env, "GIT_SSH_COMMAND=ssh -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null")
		w.refusedUntilFixed("git ls-remote git@git.test:r",
			"refused to connect to git.test:22", "--allow-host", "git.test").
			shows("refs/heads/main")
		w.inside("git clone -q git@git.test:r /tmp/r && cat /tmp/r/a", "--allow-host", "git.test:22").
			succeeds().prints("cloned\n")
	})
}

// serveGitOverSSH lets anyone in, and answers every command with the one repository.
func (w *netWorld) serveGitOverSSH(repository string) {
	signer, err := ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	w.must(err)
	config := &ssh.ServerConfig{NoClientAuth: true}
	config.AddHostKey(signer)
	uploadPack := func(channel ssh.Channel) {
		cmd := w.command("git", "upload-pack", repository)
		cmd.Stdout = channel
		in, _ := cmd.StdinPipe() // it fails only if Stdin is set
		go func() { _, _ = io.Copy(in, channel) }()
		if cmd.Run() == nil {
			_, _ = channel.SendRequest("exit-status", false, make([]byte, 4))
		}
		_ = channel.Close()
	}
	handle := func(conn *net.TCPConn) {
		_, offers, global, err := ssh.NewServerConn(conn, config)
		if err != nil {
			return
		}
		go ssh.DiscardRequests(global)
		for offer := range offers {
			channel, requests, err := offer.Accept()
			if err != nil {
				return
			}
			for request := range requests {
				_ = request.Reply(request.Type == "exec", nil)
				if request.Type == "exec" {
					uploadPack(channel)
				}
			}
		}
	}
	w.outside(func() { w.serveTCP(":22", handle) })
}

func TestNetworkPostgresRealClients(t *testing.T) {
	online(t, func(w *netWorld) {
		w.setName("db.test", publicIPv4)
		found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
		if len(found) == 0 {
			w.t.Fatal("PostgreSQL is not installed: run scripts/test")
		}
		data := w.dir + "/data"
		w.must(os.Mkdir(data, 0o700), os.Chown(data, otherID, otherID))
		cmd := exec.Command("sh",
			"-ec", `"$0/initdb" -NA trust -U me . >/dev/null; echo host all all all trust >>pg_hba.conf
			exec "$0/postgres" -D . -F -h `+publicIPv4+` -k '' -c dynamic_shared_memory_type=mmap 2>&1`,
			filepath.Dir(found[0]))
		cmd.Dir, cmd.Env = data, w.env
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Credential: &syscall.Credential{Uid: otherID, Gid: otherID},
			Cloneflags: syscall.CLONE_NEWIPC, Pdeathsig: syscall.SIGQUIT,
		}
		var server *process
		w.outside(func() { server = w.start(cmd) })
		defer func() {
			w.must(server.Process.Signal(syscall.SIGQUIT))
			server.wait()
		}()
		server.await("ready to accept connections")
		w.refusedUntilFixed("psql -h db.test -U me -Atc 'select inet_server_addr()' postgres",
			"db.test:5432", "--allow-host", "db.test").prints(publicIPv4 + "\n")
	})
}

// serveZip serves an archive of name and content pairs.
func (w *netWorld) serveZip(path string, files ...string) {
	w.web.HandleFunc(path, func(out http.ResponseWriter, _ *http.Request) {
		archive := zip.NewWriter(out)
		for i := 0; i < len(files); i += 2 {
			if file, err := archive.Create(files[i]); err == nil {
				_, _ = io.WriteString(file, files[i+1])
			}
		}
		_ = archive.Close() // the client reports a broken archive
	})
}

// serveText refuses a request with credentials, as none may get inside.
func (w *netWorld) serveText(path, contentType, text string) {
	w.web.HandleFunc(path, func(out http.ResponseWriter, r *http.Request) {
		out.Header().Set("Content-Type", contentType)
		if r.Header.Get("Authorization") != "" {
			out.WriteHeader(http.StatusBadRequest)
		}
		_, _ = io.WriteString(out, text)
	})
}

func TestNetworkNpmMirrorRealClients(t *testing.T) {
	online(t, func(w *netWorld) {
		for path, name := range map[string]string{"/npm/plain": "plain", "/scoped/@corp%2flib": "@corp/lib"} {
			w.write("~/package/package.json", `{"name": "`+name+`", "version": "1.0.0"}`)
			w.write("~/package/index.js", "console.log('"+name+"')")
			w.serveText("/"+name+".tgz", "application/octet-stream", w.host("tar czC .. package").stdout)
			w.serveText(path, "application/json", fmt.Sprintf(`{"name": %q, "dist-tags": {"latest": "1.0.0"},
				"versions": {"1.0.0": {"name": %[1]q, "version": "1.0.0", "dist": {"tarball": "http://lan.test/%[1]s.tgz"}}}}`, name))
		}
		w.write("~/.npmrc",
			"registry=http://me:hunter2@lan.test/npm/\n@corp:registry=http://api.test:8080/scoped/\n//lan.test/:_authToken=hunter2\n")
		w.write("package.json", "{}")
		w.inside(`npm install --silent --no-audit --no-update-notifier plain @corp/lib && node -r plain -r @corp/lib -e ''`, "-p", "ci").
			succeeds().prints("plain\n@corp/lib\n")
		w.write(".npmrc", "registry=http://other.test/\n")
		w.inside("npm config get registry --no-update-notifier", "-p", "ci").succeeds().prints("http://other.test/\n")
	})
}

func TestNetworkPipAndGoMirrorRealClients(t *testing.T) {
	online(t, func(w *netWorld) {
		const wheel, info = "lib-1.0-py3-none-any.whl", "lib-1.0.dist-info/"
		w.serveText("/simple/lib/", "text/html", `<!DOCTYPE html><a href="/`+wheel+`">lib</a>`)
		w.serveZip("/"+wheel, info+"METADATA", "Metadata-Version: 2.1\nName: lib\nVersion: 1.0\n",
			info+"WHEEL", "Wheel-Version: 1.0\n")
		w.write("~/.config/pip/pip.conf",
			"[global]\nindex-url = http://me:hunter2@lan.test/simple\ntrusted-host = lan.test\n")
		w.inside("python3 -m pip download -q --disable-pip-version-check lib && ls", "-p", "ci").
			succeeds().prints(wheel + "\n")

		const module = "/go/lib.test/m/@v/v1.0.0"
		w.serveText(module+".info", "application/json", `{"Version": "v1.0.0"}`)
		w.serveText(module+".mod", "text/plain", "module lib.test/m\n")
		w.serveZip(module+".zip", "lib.test/m@v1.0.0/go.mod", "module lib.test/m\n")
		w.env = append(w.env, "GOPROXY=https://me:hunter2@lan.test/go", "GONOSUMDB=lib.test")
		w.inside("go mod download -json lib.test/m@v1.0.0", "-p", "ci").succeeds().shows(`"Sum": "h1:`)
	})
}

func TestMirrorsComeFromTheUserAlone(t *testing.T) {
	online(t, func(w *netWorld) {
		const show = `env; cat "$npm_config_userconfig" "$PIP_CONFIG_FILE" ~/.npmrc ~/.pip/pip.conf; true`
		w.write(".npmrc", "registry=http://lan.test/\n")
		w.inside(webGet+"lan.test", "-p", "ci").fails()

		w.write("~/.npmrc", "registry=http://me:hunter2@lan.test/\ninit-author-name=Me\n")
		w.write("~/.pip/pip.conf", "[global]\nindex-url = http://me:hunter2@localhost:3141/simple\n")
		w.env = append(w.env, "UV_DEFAULT_INDEX=https://me:hunter2@api.test/simple")
		w.serveHTTP(w.listen("127.0.0.1:3141"), http.HandlerFunc(replyWithLocalAddress))
		for _, flags := range []string{"-p ci", "-p ci --home sealed", "--allow-host @registries"} {
			w.inside(webGet+"lan.test localhost:3141 https://api.test && { "+show+"; }", strings.Fields(flags)...).
				succeeds().lacks("hunter2").
				shows("registry=http://lan.test/\n").shows("index-url = http://localhost:3141/simple\n").
				shows("UV_DEFAULT_INDEX=https://api.test/simple\n")
		}
		w.inside(webGet+"lan.test:8080", "-p", "ci").fails()
		w.inside(show, "-p", "ci", "--env", "UV_DEFAULT_INDEX=mine").succeeds().shows("UV_DEFAULT_INDEX=mine\n").lacks("api.test")
		w.inside(show, "-p", "ci", "--home", "sealed").succeeds().lacks("init-author-name")
		w.inside(webGet+"lan.test", "-p", "ci", "--hide", "~/.npmrc").fails()
		w.inside(show, "-p", "ci", "--expose", "~/.npmrc").succeeds().shows("hunter2").lacks("npm_config_userconfig")
		w.inside(webGet+"lan.test", "--allow-host", "@npm").fails()
		w.inside(show, "--allow-host", "@npm", "--home", "sealed").succeeds().lacks(".test")
	})
}
