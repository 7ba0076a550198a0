//go:build e2e

package e2e

import (
	"net/http"
	"testing"
)

const curlWithToken = `curl -fsS -H "Authorization: Bearer $TOKEN" https://$HOST/`

func TestTrustOfCurl(t *testing.T) {
	asEach(t, func(plain *world) {
		w := trustIn(plain)
		before := w.read(trustedCerts)
		w.reaches("api.test", curlWithToken+"; env -i "+curlWithToken)
		// The run's CA vouches for no other host, and the command is not given the company's.
		w.inside(webGet+"https://other.test", w.flags...).exits(60)
		w.host("find ~/.local/state/cordon/runs -mindepth 1").prints("")
		if w.read(trustedCerts) != before {
			t.Error("the host's bundle has changed")
		}

		w.write("certs/company.pem", w.read(companyCAFile))
		w.reaches("api.test other.test", curlWithToken, "--env", "CURL_CA_BUNDLE=certs/company.pem")
		w.write("~/company.pem", w.read(companyCAFile))
		w.reaches("api.test other.test", curlWithToken, "--env", "CURL_CA_BUNDLE="+w.path("~/company.pem"))
		w.replace(trustedCerts, before+w.read(companyCAFile))
		w.reaches("api.test other.test", curlWithToken+"; env -i "+curlWithToken)
	})
}

func TestTrustOfGit(t *testing.T) {
	w := newTrustWorld(t)
	w.host("cd ..; git init -q r; cd r; git commit -q --allow-empty -m a; git update-server-info")
	files := http.StripPrefix("/r/", http.FileServer(http.Dir(w.path("~/r/.git"))))
	w.web.Handle("/r/", demandingLogin(files))
	w.trustsBoth(`git clone -q "https://me:$TOKEN@$HOST/r" /tmp/$HOST`,
		w.setting("~/.gitconfig", "[http]\n\tsslCAInfo = {ca}\n"))
}

func demandingLogin(next http.Handler) http.HandlerFunc {
	return func(out http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "" {
			out.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			out.WriteHeader(http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(out, r)
	}
}

// answer serves a text to anybody.
func (w *trustWorld) answer(pattern, contentType, text string) {
	w.web.HandleFunc(pattern, func(out http.ResponseWriter, _ *http.Request) {
		out.Header().Set("Content-Type", contentType)
		_, _ = out.Write([]byte(text))
	})
}

const fetchWithToken = "fetch(`https://${process.env.HOST}/`, {headers: {authorization: process.env.TOKEN}})"

func TestToolTrustOfNodeAndNpm(t *testing.T) {
	w := newTrustWorld(t)
	w.answer("/lib", "application/json", `{"name": "lib", "dist-tags": {"latest": "1.0.0"},
		"versions": {"1.0.0": {"version": "1.0.0"}}}`)
	w.trustsBoth(`npm view lib version --no-update-notifier --registry https://$HOST "--//$HOST/:_authToken=$TOKEN"`,
		w.setting("~/.npmrc", "cafile={ca}\n"))
	w.trustsBoth("HOST=$HOST node -e '"+fetchWithToken+"'", w.variable("NODE_EXTRA_CA_CERTS"))
}

func (w *trustWorld) serveWheel() {
	const wheel, info = "lib-1.0-py3-none-any.whl", "lib-1.0.dist-info/"
	w.answer("/simple/lib/", "text/html", `<!DOCTYPE html><a href="/`+wheel+`">lib</a>`)
	w.serveZip("/"+wheel, info+"METADATA", "Metadata-Version: 2.1\nName: lib\nVersion: 1.0\n", info+"WHEEL", "Wheel-Version: 1.0\n")
}

// From 3.13 on, Python is stricter about certificates than other clients.
func TestToolTrustOfPythonAndPip(t *testing.T) {
	w := newTrustWorld(t, "python")
	w.serveWheel()
	w.trustsBoth(`pip download -q --disable-pip-version-check --no-cache-dir -d /tmp/$HOST -i "https://me:$TOKEN@$HOST/simple" lib`,
		w.setting("~/.config/pip/pip.conf", "[global]\ncert = {ca}\n"))
	w.write("get.py", `import sys, urllib.request as r
assert sys.version_info >= (3, 13)
r.urlopen(r.Request("https://" + sys.argv[1], headers={"Authorization": sys.argv[2]}))
`)
	w.reaches("api.test", `env -i ~/.local/opt/python/bin/python get.py $HOST $TOKEN
		python -c "import requests; requests.get('https://$HOST', auth=('me', '$TOKEN'))"`)
	w.trustsBoth("python get.py $HOST $TOKEN", w.variable("SSL_CERT_FILE"))
}

func TestToolTrustOfGo(t *testing.T) {
	w := newTrustWorld(t)
	w.write("~/.config/go/telemetry/mode", "off")
	w.answer("/lib.test/m/@v/list", "text/plain", "v1.0.0\n")
	w.answer("/lib.test/m/@v/v1.0.0.info", "application/json", `{"Version": "v1.0.0"}`)
	w.answer("/lib.test/m/@v/v1.0.0.mod", "text/plain", "module lib.test/m\n")
	w.trustsBoth(`GOSUMDB=off GOPROXY="https://me:$TOKEN@$HOST" go list -m -versions lib.test/m`, w.variable("SSL_CERT_FILE"))
}

func TestToolTrustOfCargo(t *testing.T) {
	w := newTrustWorld(t, "rust")
	for _, host := range []string{"api.test", "other.test"} {
		w.answer(host+"/config.json", "application/json", `{"dl": "https://`+host+`", "api": "https://`+host+`"}`)
		w.answer(host+"/api/", "application/json", `{"ok": true}`)
	}
	w.trustsBoth(`CARGO_REGISTRIES_R_INDEX=sparse+https://$HOST/ CARGO_REGISTRIES_R_TOKEN=$TOKEN \
		cargo yank -q --registry r lib@1.0.0`, w.setting("~/.cargo/config.toml", "[http]\ncainfo = \"{ca}\"\n"))
}

func TestToolTrustOfJava(t *testing.T) {
	w := newTrustWorld(t)
	w.write("Get.java", `class Get {
	public static void main(String[] args) throws Exception {
		for (String host : args) {
			var connection = new java.net.URL("https://" + host).openConnection();
			connection.setRequestProperty("Authorization", System.getenv("TOKEN"));
			connection.getInputStream().close();
		}
	}
}
`)
	const quick = "-XX:TieredStopAtLevel=1"
	w.host("javac -nowarn -J" + quick + " Get.java")
	w.reaches("api.test", "env -i TOKEN=$TOKEN java "+quick+" Get $HOST")
	// Up to JDK 17 cacerts is a JKS. Since then it is a PKCS12 with no password.
	for _, kind := range []string{"JKS", "PKCS12"} {
		w.host("keytool -importcert -noprompt -storepass changeit -J" + quick + " -J-Dkeystore.pkcs12.macAlgorithm=NONE " +
			"-J-Dkeystore.pkcs12.certProtectionAlgorithm=NONE -file " + companyCAFile + " -storetype " + kind + " -keystore " + kind)
		w.replace("/etc/ssl/certs/java/cacerts", w.read(kind))
		w.reaches("api.test other.test", "java "+quick+" -Djavax.net.ssl.trustStorePassword=changeit Get $HOST")
	}
}

func TestTrustOfAClientThatPins(t *testing.T) {
	w := newTrustWorld(t)
	w.write("pinned.pem", w.read(companyCAFile))
	w.inside(webGet+"--cacert pinned.pem https://other.test", w.flags...).succeeds()
	w.inside(webGet+"--cacert pinned.pem https://api.test", w.flags...).exits(60).says("cordon: ").says("pins")
}
