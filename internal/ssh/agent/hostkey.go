package agent

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/crypto/ssh"

	"github.com/cordon/cordon/internal/ssh/login"
)

// identify returns the grants for the host that has signed a session's identifier.
func identify(grants login.Grants, request bindRequest) (matched login.Grants, err error) {
	key, err := ssh.ParsePublicKey(request.HostKey)
	if err != nil {
		return nil, errors.New("its host key cannot be read")
	}
	for _, g := range grants {
		if slices.ContainsFunc(g.Known, func(k login.KnownKey) bool { return k.Marker == login.Revoked && revokes(k.Key, key) }) {
			return nil, fmt.Errorf("its key %s is revoked in known_hosts", fingerprint(key))
		}
		if knows(g, key) {
			matched = append(matched, g)
		}
	}
	if len(matched) == 0 {
		return nil, fmt.Errorf("its key %s is not a known key of a host that --ssh names", fingerprint(key))
	}
	var signature ssh.Signature
	if len(request.SessionID) < minSessionID || len(request.SessionID) > maxSessionID ||
		ssh.Unmarshal(request.Signature, &signature) != nil || key.Verify(request.SessionID, &signature) != nil {
		return nil, fmt.Errorf("the session is not signed by the host key %s", fingerprint(key))
	}
	return matched, nil
}

// plain returns the key that a certificate is for, or the key itself.
func plain(key ssh.PublicKey) ssh.PublicKey {
	if certificate, ok := key.(*ssh.Certificate); ok {
		return certificate.Key
	}
	return key
}

func fingerprint(key ssh.PublicKey) string { return ssh.FingerprintSHA256(plain(key)) }

// sameKey looks through certificates. It compares keys and not their bytes, since a number has many encodings.
func sameKey(known login.Key, key ssh.PublicKey) bool {
	parsed, err := ssh.ParsePublicKey([]byte(known))
	return err == nil && slices.Equal(plain(parsed).Marshal(), plain(key).Marshal())
}

func revokes(revoked login.Key, key ssh.PublicKey) bool {
	certificate, ok := key.(*ssh.Certificate)
	return sameKey(revoked, key) || ok && sameKey(revoked, certificate.SignatureKey)
}

func knows(g login.Grant, key ssh.PublicKey) bool {
	certificate, isCertificate := key.(*ssh.Certificate)
	return slices.ContainsFunc(g.Known, func(k login.KnownKey) bool {
		if k.Marker == login.Authority {
			return isCertificate && sameKey(k.Key, certificate.SignatureKey) && certifies(certificate, g.Principal)
		}
		return k.Marker == login.HostKey && sameKey(k.Key, key)
	})
}

// certifies refuses a certificate that names no host, which would stand for every host of its authority.
func certifies(certificate *ssh.Certificate, host string) bool {
	i := slices.IndexFunc(certificate.ValidPrincipals, func(pattern string) bool { return login.MatchesPrincipal(pattern, host) })
	return i >= 0 && certificate.CertType == ssh.HostCert && len(certificate.CriticalOptions) == 0 &&
		new(ssh.CertChecker).CheckCert(certificate.ValidPrincipals[i], certificate) == nil
}

// lends reports whether a grant covers one of the agent's keys, which may be of a type that is not known here.
func lends(g login.Grant, blob []byte) bool {
	if len(g.Only) == 0 || slices.Contains(g.Only, login.Key(blob)) {
		return true
	}
	key, err := ssh.ParsePublicKey(blob)
	return err == nil && slices.ContainsFunc(g.Only, func(only login.Key) bool { return sameKey(only, key) })
}
