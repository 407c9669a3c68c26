package recipe

import (
	"net/http"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/ratepace/ratepace"
)

// OpenAI returns a paced openai-go client.
func OpenAI(base http.RoundTripper, opts ...option.RequestOption) openai.Client {
	paced := &http.Client{Transport: &ratepace.Transport{Base: base, Retries: -1}}
	return openai.NewClient(append(opts, option.WithHTTPClient(paced))...)
}
