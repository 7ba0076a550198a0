package plan

import (
	"cmp"
	"slices"
)

// The files for programs and people to name: the CA alone, and the system's roots with it.
const authorityName, bundleName = "ca.pem", "bundle.pem"

// addingVariables name authorities that a program trusts besides its own: Node's and Bun's, and Deno's.
var addingVariables = []string{"NODE_EXTRA_CA_CERTS", "DENO_CERT"}

// replacingVariables name a bundle that takes the place of a program's own.
var replacingVariables = []string{"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "HEX_CACERTS_PATH"}

// setVariables puts the CA in the files that the command's variables name, and sets those that programs with roots
// of their own need. roots and isCovered are coverSystem's.
func (t *truster) setVariables(roots []TrustStore, isCovered bool) {
	var unset []string
	for _, variable := range certificateVariables {
		if !t.extendNamed(variable) && t.folder != "" && !t.dropsByName(variable) {
			unset = append(unset, variable)
		}
	}
	for _, variable := range unset {
		switch {
		case slices.Contains(addingVariables, variable):
			t.setTrust(variable, authorityName)
		case !t.required, roots == nil:
		case variable == "REQUESTS_CA_BUNDLE":
			if getenv(t.inherited, "CURL_CA_BUNDLE") == "" { // which requests reads next
				t.setTrust(variable, t.write("python.pem", slices.Concat(roots, t.pythonStores())...))
			}
		case slices.Contains(replacingVariables, variable),
			// git reads no other, and this one outranks its settings.
			variable == "GIT_SSL_CAINFO" && !isCovered && len(t.storesOf("git")) == 0:
			t.setTrust(variable, t.write(bundleName, roots...))
		}
	}
	if !t.required && !isCovered && t.folder != "" && !t.dropsByName("SSL_CERT_DIR") {
		t.addHashedFolder()
	}
}

// extendNamed adds the CA to the file that a variable names. It returns false if that is none, and none can come.
func (t *truster) extendNamed(variable string) bool {
	value := getenv(t.Plan.Env, variable)
	if value == "" {
		return false
	}
	f := t.find(value)
	switch {
	case t.cover(f) && !f.inImage:
		t.trustVariables = append(t.trustVariables, variable)
	case f.readable && t.required, f.isCopy:
		t.setTrust(variable, t.copyOf(f))
	}
	return f.exists || f.editable || f.inImage || !t.required
}

func (t *truster) setTrust(variable, name string) {
	t.Plan.Env = setenv(t.Plan.Env, variable, t.folder+"/"+name)
	t.trustVariables = append(t.trustVariables, variable)
}

// pythonStores are those that REQUESTS_CA_BUNDLE must hold as well, since it outranks the settings that name them.
func (t *truster) pythonStores() []TrustStore {
	stores := t.storesOf("pip", "poetry", "conda")
	for _, variable := range []string{"PIP_CERT", "CONDA_SSL_VERIFY"} {
		if f := t.find(getenv(t.inherited, variable)); f.readable {
			stores = append(stores, f.store)
		}
	}
	return stores
}

func (t *truster) storesOf(tools ...string) (stores []TrustStore) {
	for _, named := range t.authorities {
		if f := t.find(named.path); f.readable && slices.Contains(tools, named.tool.Name) && !slices.Contains(stores, f.store) {
			stores = append(stores, f.store)
		}
	}
	return stores
}

// addHashedFolder gives Go and OpenSSL the CA beside a bundle that the command may change.
func (t *truster) addHashedFolder() {
	t.Scratch = append(t.Scratch, trustScratch+"/"+hashedFolder)
	t.Trust = append(t.Trust, TrustFile{Path: t.hostFolder() + "/" + hashedFolder, Hashed: true})
	t.setTrust("SSL_CERT_DIR", hashedFolder+":"+cmp.Or(getenv(t.Plan.Env, "SSL_CERT_DIR"), "/etc/ssl/certs"))
}

// trustForCaller gives another caller's command the plan's value of each trust variable, unless it names another file.
// given are that caller's variables.
func (p *Plan) trustForCaller(env, given []string) []string {
	for _, name := range p.trustVariables {
		value := getenv(given, name)
		if value == "" || value == getenv(p.inherited, name) {
			value = getenv(p.Env, name)
		}
		env = setenv(env, name, value)
	}
	return env
}
