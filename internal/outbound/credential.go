package outbound

import (
	"bytes"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// minSecret is the length below which a value is too likely to occur by chance
// to be taken out of a text.
const minSecret = 8

// credentialWords occur in the names of headers that hold a secret. The marks
// ^ and $ stand for the ends of the name.
var credentialWords = []string{
	"auth$", "auth-", "authoriz", "authentic", "token$", "secret", "password", "cookie",
	"apikey", "api-key", "api_key", "^x-key$", "access-key", "app-key", "application-key",
	"client-key", "functions-key", "license-key", "private-key", "subscription-key",
}

// IsCredential reports whether a header's name suggests a secret. A batch's
// fingerprints leave such headers out, so the set is part of the results format.
func IsCredential(name string) bool {
	name = "^" + strings.ToLower(name) + "$"
	return slices.ContainsFunc(credentialWords, func(word string) bool { return strings.Contains(name, word) })
}

// Secrets returns the credentials in h, without schemes such as "Bearer".
func Secrets(h http.Header) []string {
	var secrets []string
	for _, name := range slices.Sorted(maps.Keys(h)) {
		if IsCredential(name) {
			for _, value := range h[name] {
				secrets = append(secrets, value[strings.LastIndexByte(value, ' ')+1:])
			}
		}
	}
	return secrets
}

// Redact removes the credentials in h from text, since some APIs quote a key back.
func Redact(text []byte, h http.Header) []byte {
	for _, secret := range Secrets(h) {
		// Some JSON encoders escape the slashes that base64 is full of.
		for _, form := range []string{secret, strings.ReplaceAll(secret, "/", `\/`)} {
			if len(secret) >= minSecret && bytes.Contains(text, []byte(form)) {
				text = bytes.ReplaceAll(text, []byte(form), []byte("[redacted]"))
			}
		}
	}
	return text
}

// Describe returns the text of a RoundTripper's error without the request's
// query or credentials, which a confused server can make net/http quote.
func Describe(err error, u *url.URL, h http.Header) string {
	text := err.Error()
	if u.RawQuery != "" {
		text = strings.ReplaceAll(text, "?"+u.RawQuery, "")
	}
	return string(Redact([]byte(text), h))
}
