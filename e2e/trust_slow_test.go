//go:build e2e && slow

package e2e

import (
	"net/http"
	"testing"
)

func TestToolTrustOfBunAndDeno(t *testing.T) {
	w := newTrustWorld(t, "bun", "deno")
	w.write("get.js", "await "+fetchWithToken)
	w.trustsBoth("HOST=$HOST bun get.js", w.variable("NODE_EXTRA_CA_CERTS"))
	w.trustsBoth("HOST=$HOST DENO_NO_UPDATE_CHECK=1 deno run -A get.js", w.variable("DENO_CERT"))
}

func TestToolTrustOfUv(t *testing.T) {
	w := newTrustWorld(t, "uv")
	w.serveWheel()
	w.trustsBoth(`echo lib | uv pip compile -q --no-cache --default-index "https://me:$TOKEN@$HOST/simple" -`,
		w.variable("SSL_CERT_FILE"))
}

func TestToolTrustOfRubyAndPHP(t *testing.T) {
	w := newTrustWorld(t, "ruby")
	w.trustsBoth(`ruby -rnet/http -e "Net::HTTP.get(URI('https://$HOST/'), {'Authorization' => '$TOKEN'})"
		php -r "file_get_contents('https://me:$TOKEN@$HOST/') or exit(1);"`, w.variable("SSL_CERT_FILE"))
}

func TestToolTrustOfConda(t *testing.T) {
	w := newTrustWorld(t, "miniforge")
	const storage = "binstar-cio-packages-prod.s3.amazonaws.com"
	w.setName(storage, publicIPv4)
	w.answer("/c/{platform}/repodata.json", "application/json",
		`{"packages": {"lib-1-0.tar.bz2": {"name": "lib", "version": "1", "build": "0", "build_number": 0, "depends": []}}}`)
	w.web.Handle("/c/", http.NotFoundHandler())
	const search = `conda search -q --override-channels lib -c `
	w.inside(search+"https://"+storage+"/c", "-p", "ci", "--env", "SSL_CERT_FILE=").succeeds().shows("lib ")
	w.trustsBoth(search+`"https://me:$TOKEN@$HOST/c"`, w.setting("~/.condarc", "ssl_verify: {ca}\n"))
}
