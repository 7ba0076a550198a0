//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"testing"
)

// hostCurl runs the host's curl in an image that has the host's /usr at /mnt/usr.
const hostCurl = `curl() { libs=$(echo /mnt/usr/lib/*-linux-gnu)
	$CLEAR $libs/ld-linux*.so.* --library-path $libs /mnt/usr/bin/curl "$@"; }; `

// curlBothWays runs it with the command's variables, and with none.
const curlBothWays = hostCurl + "CLEAR=; " + curlWithToken + "; CLEAR='env -i'; " + curlWithToken

func TestTrustInImages(t *testing.T) {
	w := newTrustWorld(t)
	company := w.read(companyCAFile)
	w.importRoot("bare")
	w.importRoot("linked", tarFile("etc/pki/roots.pem", company), tarSymlink(trustedCerts[1:], "/etc/pki/roots.pem"))
	on := func(image string) []string {
		return []string{"--image", image, "--home", image, "--mount", "/usr:/mnt/usr"}
	}
	w.reaches("api.test other.test", curlBothWays, on("linked")...)
	w.reaches("api.test", curlBothWays, on("bare")...)
	w.exec("sh", "-c", "cd ~/.local/state/cordon/homes && { grep -rlsa 'BEGIN CERT' .; find . -type l; }").prints("")

	// A package installs a bundle, which the home keeps as it was written, and the next run extends.
	w.write("~/lent/company.pem", company)
	install := "cat /mnt/lent/company.pem >" + trustedCerts + ".new; mv " + trustedCerts + ".new " + trustedCerts
	w.reaches("api.test", install+"; "+hostCurl+curlWithToken, append(on("bare"), "--mount", "~/lent:/mnt/lent")...)
	w.inside("cat "+trustedCerts, on("bare")...).succeeds().prints(company)
	w.reaches("api.test other.test", curlBothWays, on("bare")...)
}

func TestTrustInASealedHomeAStageAndRunc(t *testing.T) {
	w := newTrustWorld(t)
	for _, flags := range []string{"--home sealed", "--stage", "--engine runc", "-p read-only", "-p contained"} {
		w.reaches("api.test", curlWithToken+"; env -i "+curlWithToken, strings.Fields(flags)...)
	}
	w.host("grep -rlsa 'BEGIN CERT' ~ || true").prints("")
}

// The inner sandbox has a CA of its own for other.test, and must go on trusting the outer one's.
func TestTrustInASandboxInAnother(t *testing.T) {
	w := newTrustWorld(t)
	w.replace(trustedCerts, w.read(companyCAFile))
	const inner = "cordon run --env TOKEN --env HOST=$HOST --allow-host api.test --allow-host 198.18.0.0/15 " // the outer gateway's
	script := "-c '" + curlWithToken + "; env -i " + curlWithToken + "'"
	w.reaches("api.test other.test", inner+"--allow-request 'GET other.test/*' "+script, "--seccomp", "nested")
	w.reaches("api.test", inner+script, "--seccomp", "nested")
}

func TestToolTrustInGVisor(t *testing.T) {
	newTrustWorld(t).reaches("api.test", curlWithToken+"; env -i "+curlWithToken, "--engine", "runsc")
}

func TestTrustInASession(t *testing.T) {
	w := newTrustWorld(t)
	session := w.namedSession("trust")
	w.flags = session.flags(w.flags...)
	authority := func() string {
		return w.inside("cat $NODE_EXTRA_CA_CERTS", w.flags...).succeeds().shows("BEGIN").stdout
	}
	first := authority()
	w.reaches("api.test", curlWithToken)
	if authority() != first {
		t.Error("the session built its sandbox again")
	}
	w.replace(trustedCerts, w.read(companyCAFile))
	w.reaches("api.test other.test", "env -i "+curlWithToken)
}

// goDownload is where @go's registry sends downloads.
const goDownload = webGet + "https://storage.googleapis.com/proxy-golang-org-prod/m.zip"

// Every -p ci run intercepts the hosts that registries redirect to, which must change nothing for the others.
func TestTrustUnderTheCIProfile(t *testing.T) {
	w := newTrustWorld(t)
	w.setName("storage.googleapis.com", publicIPv4)
	ci := []string{"-p", "ci", "--allow-host", "other.test"}
	const other = webGet + "https://other.test"
	w.inside(goDownload+" && env -i "+goDownload+" && "+other+` && test -z "$REQUESTS_CA_BUNDLE"`, ci...).
		succeeds().shows("GET storage.googleapis.com ").shows("GET other.test ")

	// A job adds its company's CA to an image's bundle, in place.
	w.importRoot("base", tarFile(trustedCerts[1:], w.read(trustedCerts)))
	w.write("company.pem", w.read(companyCAFile))
	inImage := slices.Concat(ci, []string{"--mount", "/usr:/mnt/usr"})
	w.onImage("base", hostCurl+goDownload+"; "+other, inImage...).exits(60).shows("GET storage.googleapis.com ")
	w.onImage("base", hostCurl+"cat company.pem >>"+trustedCerts+"; "+other, inImage...).succeeds().shows("GET other.test ")

	w.mkdir("~/alone")
	w.host("cp " + bin + "/cordon ~/alone")
	alone := func(script string) outcome {
		return w.exec(slices.Concat([]string{w.path("~/alone/cordon"), "run", "-c", script}, ci)...)
	}
	alone(other + ` && test -z "$NODE_EXTRA_CA_CERTS"`).succeeds().shows("GET other.test ")
	alone(goDownload).fails().says("cordon-proxy")

	// With a companion that does not start, the copies are what the host has.
	w.host("cp /bin/false ~/alone/cordon-proxy")
	const sums = "cksum /etc/ssl/certs/java/cacerts $SSL_CERT_FILE"
	alone(other + " >/dev/null && " + sums).exits(0).prints(w.host(sums).stdout)
}
