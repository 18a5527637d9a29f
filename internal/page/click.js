// A block keeps these names from those of an owner's page. A browser that cannot parse it sends the form.
{
	let form = document.getElementById("robots-form"), field = form[0], wanted = location.href,
		url = wanted.split("#")[0], mark = url + (url.includes("?") ? "&" : "?"), pressed = 0;
	// The answer to this is the wanted page itself, which needs no cookie and passes every cache.
	let post = () => { field.value = 3; form.submit() }, show = to => history.replaceState(null, "", to);
	form.onsubmit = async event => {
		event.preventDefault();
		// The button works again after a while, since the visitor may have stopped the load.
		if (Date.now() - pressed < 3e4) return;
		pressed = Date.now();
		try {
			// A service worker may have kept this page in place of the wanted one.
			for (let name of await self.caches?.keys() || []) {
				let cache = await caches.open(name);
				if ((await cache.match(url))?.status > 400) await cache.delete(url)
			}
		} catch {}
		try {
			let answer = await fetch(url, {method: "POST", body: new URLSearchParams(field.name + "=2"), headers: {"Robots-Referer": document.referrer}});
			// From another URL, replace loads the page and goes to its fragment, which a reload in Chromium does not.
			// If it is a download, this page stays, and gets its URL back.
			if (answer.status == 204) return show(mark), location.replace(answer.headers.get("Location") || wanted), setTimeout(show, 1e3, wanted)
		} catch {}
		post()
	};
	// The visitor has just pressed the button, and has been given it again.
	if (document.referrer == mark) pressed = Date.now(), post()
}
