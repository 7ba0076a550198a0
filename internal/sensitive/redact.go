package sensitive

import "strings"

// Removed is what Redact leaves in place of a secret.
const Removed = "[secret removed by cordon]"

// Redact takes the secrets out of prose or of a program. Unlike Value it errs toward keeping, since a line such as
// token = read_token() must go on working. It takes private keys, logins in URLs, tokens with a well-known prefix,
// and what looks generated and is assigned to a secret's name.
func Redact(text string) string {
	var out strings.Builder
	for {
		start, end := findPrivateKey(text)
		for line := range strings.Lines(text[:start]) {
			out.WriteString(redactLine(line))
		}
		if start == end {
			return out.String()
		}
		out.WriteString(Removed)
		text = text[end:]
	}
}

func isValueRune(r rune) bool { return isNameRune(r) || r == '+' || r == '/' }

// stripLogins is StripURLs that leaves queries to isAssigned, and leaves alone a login that a program fills in.
func stripLogins(line string) string {
	if !strings.Contains(line, "@") {
		return line
	}
	parts := strings.Split(line, "://")
	for i := 1; i < len(parts); i++ {
		url, rest := cutAtAny(parts[i], " \t\r\n\"'")
		login, _, _ := strings.Cut(url, "@")
		isTemplate := strings.ContainsAny(login, "{<") && strings.ContainsAny(login, "}>") || strings.Contains(":"+login, ":$")
		if !isTemplate {
			parts[i] = stripUser(url, strings.HasSuffix(parts[i-1], "ssh")) + rest
		}
	}
	return strings.Join(parts, "://")
}

func redactLine(line string) string {
	line = stripLogins(line)
	var out strings.Builder
	name := ""
	for {
		start := strings.IndexFunc(line, isValueRune)
		if start < 0 {
			return out.String() + line
		}
		end := len(line) - len(strings.TrimLeftFunc(line[start:], isValueRune))
		between, word := line[:start], line[start:end]
		out.WriteString(between)
		if len(word) >= tokenLength && hasToken(word) || isAssigned(name, between, word) && !strings.HasPrefix(line[end:], "(") {
			out.WriteString(Removed)
		} else {
			out.WriteString(word)
		}
		name, line = word, line[end:]
	}
}

// isAssigned reports whether a word looks generated, and the text before it gives it to the name of a secret.
func isAssigned(name, between, word string) bool {
	const shortest = 8
	if len(word) < shortest || !strings.ContainsAny(word, digits) || word[0] == '/' {
		return false
	}
	switch strings.Trim(between, " \t\"'`\\") {
	case "=", ":", ":=":
	case "":
		if name == "Bearer" || name == "Basic" {
			return !isPhrase(word)
		} else if !strings.HasPrefix(name, "--") {
			return false
		}
	default:
		return false
	}
	return namesSecret(name, word) && (!isPhrase(word) || strings.Contains(strings.ToUpper(name), "PASS"))
}
