package enforce

import (
	"github.com/caddyrobots/caddy-robots/internal/challenge"
	"github.com/caddyrobots/caddy-robots/internal/verify"
	"github.com/caddyrobots/caddy-robots/robots"
)

// signer returns who the request's signature says that it is from. The name is empty
// if that changes nothing.
func (f *facts) signer() verify.Signer {
	if f.HTTP.Header["Signature-Agent"] == nil {
		return verify.Signer{}
	}
	return f.Verifier.Signer(f.HTTP, f.Method, f.Target, f.Secure, f.Client, f.peer(), f.now)
}

// judgeSigned judges a request as its signer's, and again as if it had no signature.
func (f *facts) judgeSigned(signer verify.Signer, target robots.Target) ruling {
	unsigned, isProven := *f, signer.Identity == verify.Verified
	f.bot, f.verified, f.signed = signer.Bot, signer.Identity, true
	f.forged = !isProven && signer.Identity != verify.Unknown
	if f.bot == nil {
		f.Client.Declared, f.Client.Names = signer.Name, [3]string{signer.Name}
	}
	f.classify(signer.Name)
	r := f.judge(target)
	if isProven {
		return f.withOwnGroup(r, &unsigned, target)
	}
	unsigned.identify(target)
	if other := unsigned.judge(target); other.outweighs(&r) {
		*f = unsigned
		return other
	}
	return r
}

// withOwnGroup holds a client with a good signature to a group that names its User-Agent.
func (f *facts) withOwnGroup(r ruling, unsigned *facts, target robots.Target) ruling {
	if r.verdict == Block || unsigned.Client.Bot == f.bot || f.isExempt() {
		return r
	}
	unsigned.Identity = verify.Verified // its address is the signer's, and is no lie
	unsigned.identify(target)
	own := unsigned.judge(target)
	isNamed := !unsigned.isPerson() && own.group != "" && own.group != "*"
	if isNamed && (own.verdict == Block || own.pace.limit.Delay > r.pace.limit.Delay) {
		return own
	}
	return r
}

// outweighs reports whether a client would gain by being given another ruling in place of r.
func (r *ruling) outweighs(other *ruling) bool {
	if other.verdict == Block {
		return r.earnsBan
	}
	isCounted := r.pace.spends || r.onLine || r.spendsPass || r.watch.program != challenge.Program{}
	return r.verdict == Block || isCounted && r.pace.limit.Delay >= other.pace.limit.Delay
}
