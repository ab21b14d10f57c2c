"""Makes the release widgets available to templates."""

from django import template

from marketplace.console.widgets import releases

register = template.Library()
for text_filter in (releases.reveal, releases.sentence, releases.version):
    register.filter(text_filter.__name__, text_filter)
register.simple_tag(releases.reach_badge)
register.simple_tag(releases.file_url)
register.simple_tag(releases.line_link)
