package sensitive

import (
	"encoding/base64"
	"regexp"
	"strings"
	"testing"
)

func TestAStandInHasTheShapeOfItsKey(t *testing.T) {
	const mixed = "Fake0Key1Fake2Key3Fake4Key5Fake6Key7"
	for value, shape := range map[string]string{
		"sk-ant-api03-" + mixed + "-x_AA":          `sk-ant-api03-[0-9A-Za-z]{41}`,
		"sk-ant-oat01-" + mixed:                    `sk-ant-oat01-[0-9A-Za-z]{36}`,
		"ghp_" + mixed:                             `ghp_[0-9A-Za-z]{36}`,
		"AKIAFAKEFAKEFAKE0123":                     `AKIA[0-9A-Z]{16}`,
		"00112233445566778899aabbccddeeff":         `[0-9a-f]{32}`,
		"0011223344556677889900":                   `[0-9]{22}`,
		"00112233-4455-6677-8899-aabbccddeeff":     `[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`,
		"deploy:" + mixed:                          `[0-9A-Za-z]{6}:[0-9A-Za-z]{36}`,
		"Fake+Key/Fake+Key/Fake+Key/Fak==":         `[0-9A-Za-z]{30}==`,
		"an unknown_prefix=is part of the secret!": `[0-9A-Za-z]{40}`,
		// Nothing is kept of a short one, nor of what only looks like a prefix.
		"pa.ss:w0rd": `[0-9A-Za-z]{10}`, "sk-12345678": `[0-9A-Za-z]{11}`, "pässwörter": `[0-9A-Za-z]{12}`,
	} {
		first, second := StandIn(value), StandIn(value)
		if !regexp.MustCompile("^"+shape+"$").MatchString(first) || len(first) != len(value) || first == value || first == second {
			t.Errorf("%s gives %s and %s, want two of %s", value, first, second, shape)
		}
	}
}

func TestAShortKeysAlphabetIsNotGivenAway(t *testing.T) {
	var many string
	for range 20 {
		many += StandIn("12345678")
	}
	if !strings.ContainsAny(many, lowerCase) || !strings.ContainsAny(many, upperCase) {
		t.Errorf("the stand-ins for a number are %s", many)
	}
}

func TestAStandInForAJWTKeepsOnlyItsHeaderAndExpiry(t *testing.T) {
	encode := func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }
	header, signature := encode(`{"alg":"HS256"}`), encode(strings.Repeat("\xfe", 32))
	for claims, want := range map[string]string{
		`{"email":"a@example.com","exp":1900000000}`: `{"exp":1900000000}`, `{"exp":1900000000}`: `{"exp":1900000000}`,
		`{"sub":"someone"}`: `{}`, `{}`: `{}`, `{"exp":1e18}`: `{}`, `null`: `{}`,
	} {
		value := header + "." + encode(claims) + "." + signature
		parts := strings.Split(StandIn(value), ".")
		payload, err := base64.RawURLEncoding.Strict().DecodeString(parts[1])
		_, signatureErr := base64.RawURLEncoding.Strict().DecodeString(parts[2])
		if err != nil || signatureErr != nil || parts[0] != header || strings.ReplaceAll(string(payload), " ", "") != want ||
			parts[2] == signature || len(strings.Join(parts, ".")) != len(value) {
			t.Errorf("%s gives %q, with the claims %s: %v, %v", claims, parts, payload, err, signatureErr)
		}
	}
}

func FuzzStandIn(f *testing.F) {
	f.Add("eyJhIjoxfQ.e30.AAAAAAAAAAAAAAAAAAAAAAAA")
	f.Add("eyJhIjoxfQ..AAAAAAAAAAAAAAAAAAAAAAAA")
	f.Add("sk-========================")
	f.Fuzz(func(t *testing.T, value string) {
		if standIn := StandIn(value); len(standIn) != len(value) || len(value) >= 8 && standIn == value {
			t.Errorf("%q gives %q", value, standIn)
		}
	})
}
