package agent

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	sshagent "golang.org/x/crypto/ssh/agent"

	"github.com/cordon/cordon/internal/audit"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/service"
	"github.com/cordon/cordon/internal/ssh/login"
)

func private(seed byte) ed25519.PrivateKey {
	return ed25519.NewKeyFromSeed(bytes.Repeat([]byte{seed}, ed25519.SeedSize))
}

func signer(seed byte) ssh.Signer {
	s, _ := ssh.NewSignerFromKey(private(seed)) // the type is supported
	return s
}

// The seeds of the keys.
const mine, alsoMine, server, stranger, authority = 1, 2, 3, 4, 5

var session = bytes.Repeat([]byte{7}, 32)

func blob(seed byte) []byte { return signer(seed).PublicKey().Marshal() }

func known(marker login.Marker, seed byte) login.KnownKey {
	return login.KnownKey{Marker: marker, Key: login.Key(blob(seed))}
}

// startAgent serves these keys. Like many agents, it refuses session-bind.
func startAgent(t testing.TB, seeds ...byte) string {
	keyring, socket := sshagent.NewKeyring(), t.TempDir()+"/s"
	listener, err := net.Listen("unix", socket)
	for _, seed := range seeds {
		err = errors.Join(err, keyring.Add(sshagent.AddedKey{PrivateKey: private(seed)}))
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() { _, _ = sshagent.ServeAgent(keyring, conn), conn.Close() }()
		}
	}()
	return socket
}

func grantFor(socket string) login.Grant {
	return login.Grant{
		Target: "a.test", Name: "a.test", Principal: "a.test", Agent: socket,
		Known: []login.KnownKey{known(login.HostKey, server), known(login.Authority, authority)},
	}
}

func bind(host ssh.Signer, change func(*bindRequest)) []byte {
	signature, _ := host.Sign(rand.Reader, session) // Ed25519 cannot fail
	request := bindRequest{sessionBind, host.PublicKey().Marshal(), session, ssh.Marshal(signature), false}
	if change != nil {
		change(&request)
	}
	return ssh.Marshal(request)
}

func logIn(seed byte, change func(*userAuth)) []byte {
	auth := userAuth{session, msgUserAuth, "git", "ssh-connection", "publickey", 1, ssh.KeyAlgoED25519, blob(seed), nil}
	if change != nil {
		change(&auth)
	}
	return ssh.Marshal(signRequest{Key: blob(seed), Data: ssh.Marshal(auth)})
}

func hostBound(seed byte) func(*userAuth) {
	return func(a *userAuth) { a.Method, a.Rest = hostBoundMethod, ssh.Marshal(struct{ Key []byte }{blob(seed)}) }
}

// certified is the stranger's key, with a certificate.
func certified(by byte, change func(*ssh.Certificate)) ssh.Signer {
	certificate := &ssh.Certificate{
		Key: signer(stranger).PublicKey(), CertType: ssh.HostCert, ValidPrincipals: []string{"a.test"}, ValidBefore: ssh.CertTimeInfinity,
	}
	if change != nil {
		change(certificate)
	}
	if err := certificate.SignCert(rand.Reader, signer(by)); err != nil {
		panic(err)
	}
	s, _ := ssh.NewCertSigner(certificate, signer(stranger)) // the keys match
	return s
}

// converse returns the answer to the last request, and the last decision.
func converse(grants login.Grants, requests ...[]byte) (answer []byte, last service.Decision) {
	f := &filter{grants: grants, agents: map[string]upstream{}, report: func(d service.Decision) error {
		last = d
		return nil
	}}
	defer f.closeAgents()
	for _, request := range requests {
		answer = f.answer(request)
	}
	return answer, last
}

func TestOnlyABoundLoginIsSigned(t *testing.T) {
	grants, bound, login := login.Grants{grantFor(startAgent(t, mine))}, bind(signer(server), nil), logIn(mine, nil)
	sign := func(data string) []byte { return ssh.Marshal(signRequest{Key: blob(mine), Data: []byte(data)}) }
	const signed, unbound = "allowed by ssh a.test", "not for a session"
	for name, c := range map[string]struct {
		rule     string
		requests [][]byte
	}{
		"plain":          {signed, [][]byte{bound, login}},
		"host-bound":     {signed, [][]byte{bound, logIn(mine, hostBound(server))}},
		"no bind":        {"did not prove", [][]byte{login}},
		"other host":     {unbound, [][]byte{bind(signer(stranger), nil), login}},
		"the CA as host": {unbound, [][]byte{bind(signer(authority), nil), login}},
		"forged":         {unbound, [][]byte{bind(signer(stranger), func(b *bindRequest) { b.HostKey = blob(server) }), login}},
		"forwarded":      {unbound, [][]byte{bind(signer(server), func(b *bindRequest) { b.Forwarding = true }), bound, login}},
		"bound twice":    {unbound, [][]byte{bound, bound, login}},
		"other session":  {unbound, [][]byte{bound, logIn(mine, func(a *userAuth) { a.SessionID = make([]byte, 32) })}},
		"other host key": {unbound, [][]byte{bound, logIn(mine, hostBound(stranger))}},
		"other method":   {onlyLogins, [][]byte{bound, logIn(mine, func(a *userAuth) { a.Method = "hostbased" })}},
		"other service":  {onlyLogins, [][]byte{bound, logIn(mine, func(a *userAuth) { a.Service = "x" })}},
		"other key":      {onlyLogins, [][]byte{bound, logIn(mine, func(a *userAuth) { a.Key = blob(alsoMine) })}},
		"a tail":         {onlyLogins, [][]byte{bound, logIn(mine, func(a *userAuth) { a.Rest = []byte{0} })}},
		"SSHSIG":         {onlyLogins, [][]byte{bound, sign("SSHSIG\x00\x00\x00\x03git")}},
		"data":           {onlyLogins, [][]byte{bound, sign("")}},
		"absent key":     {"would not sign", [][]byte{bound, logIn(alsoMine, nil)}},
		"extension":      {onlyLogins, [][]byte{bound, ssh.Marshal(extension{Name: "query"})}},
	} {
		answer, last := converse(grants, c.requests...)
		if (answer[0] == msgSignature) != (c.rule == signed) || !strings.Contains(last.Rule, c.rule) {
			t.Errorf("%s: message %d, after %+v", name, answer[0], last)
		}
	}
	for kind := range 256 {
		if answer, last := converse(grants, bound, []byte{byte(kind)}); kind != msgList && (answer[0] != msgFailure || last.Outcome != audit.Refused) {
			t.Errorf("message %d got %d, after %+v", kind, answer[0], last)
		}
	}
}

func TestHostCertificatesAndRevokedKeys(t *testing.T) {
	naming := func(names ...string) func(*ssh.Certificate) {
		return func(c *ssh.Certificate) { c.ValidPrincipals = names }
	}
	for name, c := range map[string]struct {
		host     ssh.Signer
		revoked  byte
		accepted bool
	}{
		"valid":        {certified(authority, nil), 0, true},
		"wildcard":     {certified(authority, naming("b.test", "*.test")), 0, true},
		"other name":   {certified(authority, naming("b.test")), 0, false},
		"other CA":     {certified(mine, nil), 0, false},
		"a host as CA": {certified(server, nil), 0, false},
		"a user's":     {certified(authority, func(c *ssh.Certificate) { c.CertType = ssh.UserCert }), 0, false},
		"expired":      {certified(authority, func(c *ssh.Certificate) { c.ValidBefore = 1 }), 0, false},
		"revoked CA":   {certified(authority, nil), authority, false},
		"revoked key":  {certified(authority, nil), stranger, false},
		"revoked host": {signer(server), server, false},
	} {
		grant := grantFor("")
		grant.Known = append(grant.Known, known(login.Revoked, c.revoked))
		if answer, last := converse(login.Grants{grant}, bind(c.host, nil)); (answer[0] == msgSuccess) != c.accepted {
			t.Errorf("%s: message %d, after %+v", name, answer[0], last)
		}
	}
	altered := bind(certified(authority, naming("b.test")), func(b *bindRequest) {
		b.HostKey = bytes.Replace(b.HostKey, []byte("b.test"), []byte("a.test"), 1)
	})
	if answer, _ := converse(login.Grants{grantFor("")}, altered); answer[0] != msgFailure {
		t.Error("an altered certificate is accepted")
	}
}

func TestEachHostGetsItsOwnUserKeysAndAgent(t *testing.T) {
	narrow, other := grantFor(startAgent(t, mine, alsoMine)), grantFor(startAgent(t, authority))
	narrow.User, narrow.Only = "git", []login.Key{login.Key(blob(mine))}
	other.Known = []login.KnownKey{known(login.HostKey, stranger)}
	grants, list, bound := login.Grants{narrow, other}, []byte{msgList}, bind(signer(server), nil)
	for _, c := range []struct {
		requests [][]byte
		want     []byte
	}{
		{[][]byte{list}, []byte{mine, authority}},
		{[][]byte{list, bound, list}, []byte{mine}},
		{[][]byte{bind(signer(stranger), nil), list}, []byte{authority}},
		{[][]byte{bind(signer(mine), nil), list}, nil},
	} {
		answer, _ := converse(grants, c.requests...)
		got, err := parseIdentities(answer)
		if err != nil || !slices.EqualFunc(got, c.want, func(i identity, seed byte) bool { return bytes.Equal(i.key, blob(seed)) }) {
			t.Errorf("want the keys %v, got %d keys, %v", c.want, len(got), err)
		}
	}
	if answer, _ := converse(grants, bound, logIn(mine, nil)); answer[0] != msgSignature {
		t.Error("the lent key is refused")
	}
	for _, seed := range []byte{alsoMine, authority} {
		if answer, last := converse(grants, bound, logIn(seed, nil)); answer[0] != msgFailure || !strings.Contains(last.Rule, "IdentitiesOnly") {
			t.Errorf("key %d: %+v", seed, last)
		}
	}
	for user, fix := range map[string]string{"root": "root@a.test", "a b": "", "x@b.test:1/": ""} {
		if answer, last := converse(grants, bound, logIn(mine, func(a *userAuth) { a.User = user })); answer[0] != msgFailure || last.Value != fix {
			t.Errorf("as %q: %+v", user, last)
		}
	}
}

func TestALoginThatCannotBeLoggedIsNotSigned(t *testing.T) {
	f := &filter{
		grants: login.Grants{grantFor(startAgent(t, mine))}, agents: map[string]upstream{},
		report: func(service.Decision) error { return io.EOF },
	}
	defer f.closeAgents()
	if f.answer(bind(signer(server), nil))[0] != msgSuccess || f.answer(logIn(mine, nil))[0] != msgFailure {
		t.Error("it is signed")
	}
}

func TestCheckNamesTheCause(t *testing.T) {
	full, link := startAgent(t, mine), t.TempDir()+"/link"
	if err := os.Symlink(full, link); err != nil {
		t.Fatal(err)
	}
	for socket, cause := range map[string]string{
		"": "SSH_AUTH_SOCK is not set", full + "x": "no such file", link: "symbolic links", startAgent(t): "has no key",
		startAgent(t, alsoMine): "IdentitiesOnly",
	} {
		grant := login.Grant{Agent: socket, Only: []login.Key{login.Key(blob(mine))}, Required: true}
		if err := Check(login.Grants{grant}); err == nil || !strings.Contains(err.Error(), cause) || fault.Fix(err) == "" {
			t.Errorf("want %q, got %v", cause, err)
		}
	}
	if err := Check(login.Grants{{Agent: full, Required: true}, {}}); err != nil {
		t.Error(err)
	}
}

func TestAnOversizeMessageEndsTheConnection(t *testing.T) {
	for _, header := range []string{"\x00\x00\x00\x00", "\x00\x04\x00\x01", "\xff\xff\xff\xff"} {
		client, served := net.Pipe()
		go func() { _, _ = io.WriteString(client, header) }()
		var last service.Decision
		Serve(served, nil, func(d service.Decision) error {
			last = d
			return nil
		})
		if !strings.Contains(last.Rule, "256 KiB") {
			t.Errorf("%q: %+v", header, last)
		}
	}
}

// Whatever is signed starts with the one session that the host has signed.
func FuzzFilter(f *testing.F) {
	grants := login.Grants{grantFor(startAgent(f, mine))}
	f.Add(bind(signer(server), nil), logIn(mine, nil))
	f.Add(bind(certified(authority, nil), nil), logIn(mine, hostBound(server)))
	f.Add([]byte{msgList}, []byte{msgSign})
	f.Fuzz(func(t *testing.T, first, second []byte) {
		if len(first) == 0 || len(second) == 0 {
			return
		}
		_, _ = parseIdentities(second)
		if answer, _ := converse(grants, first, second); answer[0] == msgSignature {
			var request signRequest
			if ssh.Unmarshal(second, &request) != nil || !bytes.Contains(first, session) ||
				!bytes.HasPrefix(request.Data, slices.Concat([]byte{0, 0, 0, 32}, session, []byte{msgUserAuth})) {
				t.Errorf("signed %q after %q", second, first)
			}
		}
	})
}
