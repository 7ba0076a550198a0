package profiles

import (
	"net/url"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/network/policy"
)

const secretHostForms = "write HOST, HOST:PORT or *.DOMAIN, as in API_KEY@api.example.com"

var (
	// registryLabels come before a country's code in names such as co.uk, under which anybody can register.
	registryLabels = []string{"ac", "co", "com", "edu", "go", "gov", "ne", "net", "or", "org"}
	// sharedDomains give a subdomain to anybody, who then reads its requests. The whole public suffix list
	// would bring net/http into every launch.
	sharedDomains = []string{
		"amazonaws.com", "appspot.com", "azurewebsites.net", "cloudapp.azure.com", "cloudfront.net", "cloudfunctions.net",
		"deno.dev", "duckdns.org", "firebaseapp.com", "fly.dev", "github.dev", "github.io", "gitlab.io", "herokuapp.com",
		"hf.space", "modal.run", "netlify.app", "ngrok-free.app", "ngrok.app", "ngrok.io", "nip.io", "on.aws",
		"onrender.com", "pages.dev", "railway.app", "replit.app", "run.app", "sslip.io", "supabase.co",
		"trycloudflare.com", "vercel.app", "web.app", "workers.dev",
	}
)

// SecretHosts returns the canonical spelling of the hosts that a secret is to be bound to. Each list may hold
// several, with commas between them.
func SecretHosts(lists ...string) (hosts []string, err error) {
	for _, list := range lists {
		for text := range strings.SplitSeq(list, ",") {
			host, err := secretHost(text)
			if err != nil {
				return nil, err
			}
			if !slices.Contains(hosts, host) {
				hosts = append(hosts, host)
			}
		}
	}
	return hosts, nil
}

func checkSecretHost(text string) error {
	_, err := secretHost(text)
	return err
}

// secretHost accepts those network rules that name one party's HTTPS servers.
func secretHost(text string) (string, error) {
	text = strings.TrimSpace(text)
	target, _, err := policy.ParseTarget(text)
	switch {
	case text == "" || text == "*" || strings.Contains(text, "@"):
		return "", fault.New("a secret is bound to a host, and not to a group, a user or every host", secretHostForms)
	case err == nil && target.IsLoopback():
		return "", fault.New("a secret cannot be bound to the loopback, as the proxy does not read what goes there",
			"give the command the value, with --secret NAME and --host-port PORT")
	}
	rule, err := policy.ParseRule(text)
	if err != nil {
		return "", err
	}
	host := rule.String()
	name, port := cutSecretPort(host)
	u, _ := url.Parse(text) // the rule has parsed it, if it is one
	switch isURL := strings.Contains(text, "://"); {
	case port == "80" || isURL && u.Scheme != "https" && u.Scheme != "wss":
		return "", fault.New("a secret is only ever added to HTTPS, which "+quote(text)+" is not", secretHostForms)
	case isURL && strings.Trim(u.Path, "/") != "":
		return "", fault.New("a secret is bound to a whole host, and not to a path", "write "+host+"; --allow-request limits the paths")
	case port == "*" || strings.Contains(name, "/"):
		return "", fault.New(quote(host)+" is too wide for a secret", "name each address and port")
	case isPublicWildcard(name):
		return "", fault.New(quote(host)+" is too wide for a secret: anybody can have such a name", "name each host")
	}
	return host, nil
}

// cutSecretPort splits a canonical rule, in which an IPv6 address has brackets only if a port follows.
func cutSecretPort(host string) (name, port string) {
	colon := strings.LastIndexByte(host, ':')
	if colon < 0 || strings.Count(host, ":") > 1 && host[0] != '[' {
		return host, ""
	}
	return strings.Trim(host[:colon], "[]"), host[colon+1:]
}

func isPublicWildcard(name string) bool {
	domain, wild := strings.CutPrefix(name, "*.")
	if !wild {
		return false
	}
	first, rest, _ := strings.Cut(domain, ".")
	// Amazon's customers share the names of its regions and services too.
	return rest == "" || len(rest) == 2 && slices.Contains(registryLabels, first) ||
		strings.HasSuffix(domain, ".amazonaws.com") || strings.HasSuffix(domain, ".on.aws") ||
		slices.ContainsFunc(sharedDomains, func(shared string) bool { return strings.HasSuffix("."+shared, "."+domain) })
}

// coversSecretHost reports whether all that one canonical host stands for is within another.
func coversSecretHost(wider, host string) bool {
	widerName, widerPort := cutSecretPort(wider)
	name, port := cutSecretPort(host)
	return covers(widerName, name) && (port == widerPort || widerPort == "" && port == "443")
}
