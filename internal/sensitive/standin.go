package sensitive

import (
	"encoding/base64"
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
)

const (
	decimal   = "0123456789"
	lowerCase = "abcdefghijklmnopqrstuvwxyz"
	upperCase = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

	// leastShaped is how many characters a value needs, after its prefix, for its shape to be copied. The shape of
	// a shorter one would help to guess it, and fewer random digits could turn up in a request by chance.
	leastShaped = 16
	// leastParted is the same for the places of dots and colons, which in a short password are part of the secret.
	leastParted = 24
)

var (
	// kindPrefixes say more than those that mark a token. Clients choose by them how to send a key.
	kindPrefixes = []string{
		"sk-ant-api03-", "sk-ant-oat01-", "sk-ant-ort01-", "sk-ant-admin01-", "sk-svcacct-", "sk-admin-", "sk-or-v1-",
		"rk_test_", "pplx-", "r8_", "lin_api_", "ntn_", "sntrys_", "sntryu_", "tvly-",
	}
	// alphabets go from narrow to wide.
	alphabets = []string{decimal, decimal + "abcdef", decimal + "ABCDEF", decimal + lowerCase, decimal + upperCase}
)

// StandIn returns a random text of the value's length, which a client takes for the same kind of key.
// It keeps only what is public: a well-known prefix, the alphabet and separators of a long key, and a JWT's header
// and expiry. It is no secret itself, so it needs no more than the runtime's generator.
func StandIn(value string) string { return standIn(value, rand.IntN) }

// SeededStandIn is StandIn that gives the same text for the same seed, and values of the same shape.
func SeededStandIn(value string, seed [32]byte) string {
	return standIn(value, rand.New(rand.NewChaCha8(seed)).IntN)
}

func standIn(value string, pick func(n int) int) string {
	if token, ok := standInJWT(value, pick); ok {
		return token
	}
	prefix := PublicPrefix(value)
	body := value[len(prefix):]
	kept := separators(body)
	alphabet := decimal + lowerCase + upperCase
	fits := func(narrow string) bool { return strings.Trim(body, narrow+kept) == "" }
	if i := slices.IndexFunc(alphabets, fits); i >= 0 && len(body) >= leastShaped {
		alphabet = alphabets[i]
	}
	text := []byte(random(alphabet, len(body), pick))
	for i := range text {
		if strings.IndexByte(kept, body[i]) >= 0 {
			text[i] = body[i]
		}
	}
	return prefix + string(text)
}

// PublicPrefix returns the well-known start of a key, or "".
func PublicPrefix(value string) (prefix string) {
	for _, known := range slices.Concat(prefixes, commonPrefixes, kindPrefixes) {
		if strings.HasPrefix(value, known) && len(known) > len(prefix) && len(value)-len(known) >= leastShaped {
			prefix = known
		}
	}
	return prefix
}

// separators returns the characters that give a key its form: a UUID's dashes, base64's padding, and what parts
// ID:SECRET or ID.SECRET.
func separators(body string) (kept string) {
	if len(body) == 36 && strings.Count(body, "-") == 4 && body[8:9]+body[13:14]+body[18:19]+body[23:24] == "----" {
		return "-"
	}
	if len(body) < leastParted {
		return ""
	}
	for _, separator := range []string{".", ":", "="} {
		n := strings.Count(body, separator)
		if n <= 2 && (separator != "=" || strings.HasSuffix(body, "=="[:n])) {
			kept += separator
		}
	}
	return kept
}

func random(alphabet string, length int, pick func(n int) int) string {
	text := make([]byte, length)
	for i := range text {
		text[i] = alphabet[pick(len(alphabet))]
	}
	return string(text)
}

// standInJWT leaves out the claims, which may name a person, but for the time at which a client must get a new token.
func standInJWT(value string, pick func(n int) int) (string, bool) {
	parts := strings.Split(value, ".")
	if len(parts) != 3 || !strings.HasPrefix(value, "eyJ") {
		return "", false
	}
	var decoded [3][]byte
	for i, part := range parts {
		var err error
		if decoded[i], err = base64.RawURLEncoding.DecodeString(part); err != nil {
			return "", false
		}
	}
	var claims struct{ Exp float64 }
	if json.Unmarshal(decoded[1], &claims) != nil || len(decoded[2]) < leastShaped {
		return "", false
	}
	payload, size := "{", len(decoded[1])
	if expiry := `{"exp":` + strconv.FormatInt(int64(claims.Exp), 10); claims.Exp > 0 && len(expiry) < size {
		payload = expiry
	}
	payload += strings.Repeat(" ", size-len(payload)-1) + "}"
	encode := func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }
	token := parts[0] + "." + encode(payload) + "." + encode(random(decimal+lowerCase+upperCase, len(decoded[2]), pick))
	return token, len(token) == len(value) // the decoder passes over line ends
}
