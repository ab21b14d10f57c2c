import django.core.validators
import django.db.models.deletion
import django.utils.timezone
import marketplace.models.marketplaces
import uuid
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name='Blob',
            fields=[
                ('sha256', models.CharField(max_length=64, primary_key=True, serialize=False)),
                ('data', models.BinaryField()),
            ],
        ),
        migrations.CreateModel(
            name='Marketplace',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(max_length=64, unique=True, validators=[marketplace.models.marketplaces.validate_marketplace_name])),
                ('description', models.CharField(blank=True, max_length=300)),
                ('takes_new_plugins', models.BooleanField(default=False, help_text='Queue every newly found plugin here. Otherwise only submitted ones and their updates.')),
                ('second_approver_reach', models.CharField(blank=True, choices=[('display', 'display'), ('session', 'session'), ('files', 'files'), ('network', 'network'), ('programs', 'programs'), ('full', 'full')], help_text='Releases with this reach or more need two people.', max_length=16)),
                ('waiver_severity', models.CharField(blank=True, choices=[('low', 'low'), ('medium', 'medium'), ('high', 'high'), ('critical', 'critical')], help_text='Findings of this severity or more need a waiver.', max_length=16)),
                ('cooling_off_hours', models.PositiveIntegerField(default=0, help_text='How long a release waits after it is found.', validators=[django.core.validators.MaxValueValidator(8760)])),
                ('auto_approve', models.BooleanField(default=False, help_text='Approve updates that add nothing without a person.')),
                ('revision', models.UUIDField(default=uuid.uuid4, editable=False)),
            ],
            options={
                'ordering': ['name'],
            },
        ),
        migrations.CreateModel(
            name='Plugin',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(max_length=100, unique=True)),
                ('skeleton', models.CharField(blank=True, db_index=True, max_length=100)),
                ('name_warning', models.TextField(blank=True)),
                ('description', models.TextField(blank=True)),
                ('history_broken', models.BooleanField(default=False)),
                ('gone', models.BooleanField(default=False, verbose_name='gone upstream')),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                'ordering': ['name'],
            },
        ),
        migrations.CreateModel(
            name='Review',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('state', models.CharField(choices=[('pending', 'Pending'), ('approved', 'Approved'), ('rejected', 'Rejected'), ('revoked', 'Revoked')], default='pending', max_length=8)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('widens', models.BooleanField(default=False, help_text='It can do more than its baseline. False without one.')),
                ('risk', models.PositiveSmallIntegerField(default=0, help_text='0 to 100, for ordering the queue.')),
                ('demand', models.PositiveIntegerField(default=0, help_text='People with an open request for the plugin.')),
                ('automatic', models.BooleanField(default=False)),
                ('was_rejected', models.BooleanField(default=False, help_text='Then only a person may approve it.')),
                ('decided_by', models.CharField(blank=True, max_length=200)),
                ('decided_at', models.DateTimeField(blank=True, null=True)),
                ('reason', models.TextField(blank=True)),
                ('runtime_paths', models.JSONField(blank=True, default=list, help_text='What the plugin writes in its own folder.')),
                ('attention', models.TextField(blank=True, help_text='Why an approved release needs another look, a line each.')),
            ],
        ),
        migrations.CreateModel(
            name='ScanRun',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('trigger', models.CharField(choices=[('nightly', 'Nightly'), ('manual', 'Manual'), ('webhook', 'Webhook'), ('upload', 'Upload'), ('upgrade', 'New scanner')], default='manual', max_length=10)),
                ('requested_by', models.CharField(blank=True, max_length=200)),
                ('source_ids', models.JSONField(blank=True, null=True)),
                ('state', models.CharField(choices=[('queued', 'Queued'), ('running', 'Running'), ('finished', 'Finished'), ('interrupted', 'Interrupted')], db_index=True, default='queued', max_length=12)),
                ('attempts', models.PositiveSmallIntegerField(default=0)),
                ('total', models.PositiveIntegerField(default=0, verbose_name='sources')),
                ('done', models.PositiveIntegerField(default=0)),
                ('counts', models.JSONField(blank=True, default=dict)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('started_at', models.DateTimeField(blank=True, null=True)),
                ('heartbeat_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('finished_at', models.DateTimeField(blank=True, null=True)),
            ],
            options={
                'ordering': ['-id'],
            },
        ),
        migrations.CreateModel(
            name='PluginRequest',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('subject', models.CharField(help_text="A plugin's name, or a repository's address.", max_length=500)),
                ('key', models.CharField(help_text='The subject, spelt the same however it was typed.', max_length=500)),
                ('state', models.CharField(choices=[('open', 'Open'), ('approved', 'Approved'), ('declined', 'Declined')], default='open', max_length=8)),
                ('answer', models.TextField(blank=True)),
                ('answered_by', models.CharField(blank=True, max_length=200)),
                ('answered_at', models.DateTimeField(blank=True, null=True)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('marketplace', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='requests', to='marketplace.marketplace')),
                ('plugin', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='requests', to='marketplace.plugin')),
            ],
        ),
        migrations.CreateModel(
            name='Release',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('digest', models.CharField(db_index=True, max_length=64)),
                ('version', models.CharField(blank=True, max_length=100)),
                ('origin', models.CharField(blank=True, max_length=2600)),
                ('commit', models.CharField(blank=True, max_length=64)),
                ('history_intact', models.BooleanField(default=True)),
                ('status', models.CharField(choices=[('ok', 'ok'), ('invalid', 'invalid'), ('incomplete', 'incomplete')], max_length=12)),
                ('reach', models.PositiveSmallIntegerField(choices=[(0, 'display'), (1, 'session'), (2, 'files'), (3, 'network'), (4, 'programs'), (5, 'full')])),
                ('has_module', models.BooleanField(default=False)),
                ('scanner_version', models.CharField(db_index=True, max_length=40)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('file_count', models.PositiveIntegerField(default=0)),
                ('size', models.PositiveIntegerField(default=0)),
                ('unfetched', models.JSONField(blank=True, default=list)),
                ('files', models.JSONField()),
                ('report', models.JSONField()),
                ('plugin', models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='releases', to='marketplace.plugin')),
            ],
            options={
                'ordering': ['-id'],
            },
        ),
        migrations.AddField(
            model_name='plugin',
            name='latest',
            field=models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='+', to='marketplace.release'),
        ),
        migrations.CreateModel(
            name='Listing',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('pinned', models.BooleanField(default=False)),
                ('updated_at', models.DateTimeField(auto_now=True)),
                ('marketplace', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='listings', to='marketplace.marketplace')),
                ('plugin', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='listings', to='marketplace.plugin')),
                ('release', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.PROTECT, related_name='listings', to='marketplace.release')),
            ],
        ),
        migrations.CreateModel(
            name='Comment',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('author', models.CharField(max_length=200)),
                ('text', models.TextField()),
                ('path', models.CharField(blank=True, max_length=1024)),
                ('line', models.PositiveIntegerField(blank=True, null=True)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('release', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='comments', to='marketplace.release')),
            ],
            options={
                'ordering': ['id'],
            },
        ),
        migrations.CreateModel(
            name='ReleaseCapability',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('kind', models.CharField(choices=[('call', 'call'), ('hook', 'hook'), ('rewrite', 'rewrite'), ('deny', 'deny'), ('approve', 'approve'), ('fail-open', 'fail-open'), ('program', 'program'), ('read', 'read'), ('write', 'write'), ('host', 'host'), ('env-read', 'env-read'), ('env-write', 'env-write'), ('tool', 'tool'), ('command', 'command'), ('mcp', 'mcp'), ('model', 'model'), ('register', 'register'), ('flow', 'flow'), ('setting', 'setting'), ('settings-hook', 'settings-hook'), ('mcp-server', 'mcp-server'), ('lsp-server', 'lsp-server'), ('monitor', 'monitor'), ('shell', 'shell'), ('script', 'script'), ('binary', 'binary'), ('wasm', 'wasm'), ('instructions', 'instructions'), ('allowed-tool', 'allowed-tool'), ('agent-tool', 'agent-tool'), ('data', 'data'), ('package', 'package'), ('plugin', 'plugin'), ('code', 'code'), ('finding', 'finding'), ('unread', 'unread')], max_length=20)),
                ('target', models.CharField(max_length=500)),
                ('open_ended', models.BooleanField(default=False)),
                ('file', models.TextField()),
                ('line', models.PositiveIntegerField()),
                ('release', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='capabilities', to='marketplace.release')),
            ],
        ),
        migrations.CreateModel(
            name='ReleaseFile',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('path', models.TextField()),
                ('blob', models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='+', to='marketplace.blob')),
                ('release', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='file_rows', to='marketplace.release')),
            ],
        ),
        migrations.CreateModel(
            name='Requester',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('reason', models.TextField(blank=True)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('request', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='requesters', to='marketplace.pluginrequest')),
                ('user', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to=settings.AUTH_USER_MODEL)),
            ],
            options={
                'ordering': ['id'],
            },
        ),
        migrations.CreateModel(
            name='ServedCopy',
            fields=[
                ('review', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, primary_key=True, related_name='served', serialize=False, to='marketplace.review')),
                ('version', models.CharField(max_length=100)),
                ('description', models.TextField(blank=True)),
                ('manifest', models.TextField(help_text='The served plugin.json.')),
                ('commit', models.CharField(max_length=40)),
                ('digest', models.CharField(db_index=True, help_text='Of the served tree, as the guard computes it.', max_length=64)),
                ('code_digest', models.CharField(db_index=True, max_length=64)),
                ('skipped_paths', models.JSONField(default=list)),
                ('dependencies', models.JSONField(default=list)),
                ('programs', models.JSONField(default=list)),
                ('hosts', models.JSONField(default=list)),
            ],
        ),
        migrations.AddField(
            model_name='review',
            name='baseline',
            field=models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='+', to='marketplace.release'),
        ),
        migrations.AddField(
            model_name='review',
            name='marketplace',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='reviews', to='marketplace.marketplace'),
        ),
        migrations.AddField(
            model_name='review',
            name='plugin',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='reviews', to='marketplace.plugin'),
        ),
        migrations.AddField(
            model_name='review',
            name='release',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='reviews', to='marketplace.release'),
        ),
        migrations.CreateModel(
            name='Revocation',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('reason', models.TextField()),
                ('actor', models.CharField(max_length=200)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('lifted_at', models.DateTimeField(blank=True, help_text='Since when new releases may be approved.', null=True)),
                ('plugin', models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='revocations', to='marketplace.plugin')),
                ('release', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to='marketplace.release')),
            ],
        ),
        migrations.CreateModel(
            name='RevokedRelease',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('code_digest', models.CharField(db_index=True, max_length=64)),
                ('release', models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='+', to='marketplace.release')),
                ('revocation', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to='marketplace.revocation')),
            ],
        ),
        migrations.AddField(
            model_name='revocation',
            name='releases',
            field=models.ManyToManyField(related_name='revocations', through='marketplace.RevokedRelease', to='marketplace.release'),
        ),
        migrations.CreateModel(
            name='Rule',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('effect', models.CharField(choices=[('forbid', 'Forbid'), ('flag', 'Flag')], max_length=8)),
                ('kind', models.CharField(choices=[('call', 'call'), ('hook', 'hook'), ('rewrite', 'rewrite'), ('deny', 'deny'), ('approve', 'approve'), ('fail-open', 'fail-open'), ('program', 'program'), ('read', 'read'), ('write', 'write'), ('host', 'host'), ('env-read', 'env-read'), ('env-write', 'env-write'), ('tool', 'tool'), ('command', 'command'), ('mcp', 'mcp'), ('model', 'model'), ('register', 'register'), ('flow', 'flow'), ('setting', 'setting'), ('settings-hook', 'settings-hook'), ('mcp-server', 'mcp-server'), ('lsp-server', 'lsp-server'), ('monitor', 'monitor'), ('shell', 'shell'), ('script', 'script'), ('binary', 'binary'), ('wasm', 'wasm'), ('instructions', 'instructions'), ('allowed-tool', 'allowed-tool'), ('agent-tool', 'agent-tool'), ('data', 'data'), ('package', 'package'), ('plugin', 'plugin'), ('code', 'code'), ('finding', 'finding'), ('unread', 'unread')], max_length=32)),
                ('target', models.CharField(default='*', help_text='* stands for any text.', max_length=300)),
                ('unless', models.CharField(blank=True, help_text='Targets to leave alone, separated by commas.', max_length=2000)),
                ('note', models.CharField(blank=True, help_text='Shown to the reviewer.', max_length=300)),
                ('marketplace', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='rules', to='marketplace.marketplace')),
            ],
            options={
                'ordering': ['id'],
            },
        ),
        migrations.CreateModel(
            name='Signoff',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('review', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='signoffs', to='marketplace.review')),
                ('user', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to=settings.AUTH_USER_MODEL)),
            ],
            options={
                'ordering': ['id'],
            },
        ),
        migrations.CreateModel(
            name='Source',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('kind', models.CharField(choices=[('git', 'Git'), ('folder', 'Folder'), ('upload', 'Upload'), ('npm', 'npm'), ('archive', 'Archive')], default='git', max_length=10)),
                ('url', models.CharField(db_index=True, max_length=2000, verbose_name='address')),
                ('ref', models.CharField(blank=True, max_length=255, verbose_name='branch, tag or commit')),
                ('subpath', models.CharField(blank=True, max_length=500, verbose_name='sub-path')),
                ('enabled', models.BooleanField(default=True, verbose_name='scan nightly')),
                ('follow_entries', models.BooleanField(default=True, verbose_name='follow marketplace entries that live elsewhere')),
                ('entry_name', models.CharField(blank=True, max_length=200)),
                ('entry', models.JSONField(blank=True, default=dict)),
                ('username', models.CharField(blank=True, max_length=200)),
                ('encrypted_secret', models.TextField(blank=True)),
                ('known_hosts', models.TextField(blank=True, verbose_name='ssh host keys')),
                ('encrypted_webhook_secret', models.TextField(blank=True)),
                ('status', models.CharField(choices=[('new', 'Not scanned yet'), ('ok', 'OK'), ('partial', 'Partly read'), ('failed', 'Failed')], db_index=True, default='new', max_length=10)),
                ('error', models.TextField(blank=True)),
                ('problems', models.JSONField(blank=True, default=list)),
                ('seen', models.CharField(blank=True, max_length=200)),
                ('commit', models.CharField(blank=True, max_length=64)),
                ('checked_at', models.DateTimeField(blank=True, null=True)),
                ('changed_at', models.DateTimeField(blank=True, null=True)),
                ('revision', models.PositiveIntegerField(default=0)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('removed_at', models.DateTimeField(blank=True, null=True)),
                ('parent', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.PROTECT, related_name='children', to='marketplace.source')),
            ],
            options={
                'ordering': ['url', 'id'],
            },
        ),
        migrations.CreateModel(
            name='ScanEvent',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('kind', models.CharField(choices=[('new', 'New'), ('updated', 'Updated'), ('widened', 'Widened'), ('same-version', 'Same version with new bytes'), ('history-rewritten', 'History rewritten'), ('report-grew', 'Report grew'), ('suspect-name', 'Suspect name'), ('gone', 'Gone upstream'), ('skipped', 'Skipped'), ('failed', 'Failed')], max_length=20, verbose_name='outcome')),
                ('plugin', models.CharField(blank=True, max_length=200)),
                ('message', models.TextField()),
                ('release', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='marketplace.release')),
                ('run', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='events', to='marketplace.scanrun')),
                ('source', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='events', to='marketplace.source')),
            ],
            options={
                'ordering': ['id'],
            },
        ),
        migrations.AddField(
            model_name='release',
            name='source',
            field=models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='releases', to='marketplace.source'),
        ),
        migrations.AddField(
            model_name='plugin',
            name='source',
            field=models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='plugins', to='marketplace.source'),
        ),
        migrations.CreateModel(
            name='Waiver',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('fingerprint', models.CharField(max_length=64)),
                ('subject', models.TextField()),
                ('reason', models.TextField()),
                ('created_by', models.CharField(max_length=200)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('expires_at', models.DateTimeField()),
                ('ended', models.BooleanField(default=False, help_text='It was ended early, or its expiry has been followed up.')),
                ('marketplace', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='waivers', to='marketplace.marketplace')),
                ('plugin', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='waivers', to='marketplace.plugin')),
                ('release', models.ForeignKey(help_text='Where it was given.', on_delete=django.db.models.deletion.CASCADE, related_name='+', to='marketplace.release')),
            ],
        ),
        migrations.AddConstraint(
            model_name='pluginrequest',
            constraint=models.UniqueConstraint(condition=models.Q(('state', 'open')), fields=('key', 'marketplace'), name='one_open_request'),
        ),
        migrations.AddConstraint(
            model_name='listing',
            constraint=models.UniqueConstraint(fields=('marketplace', 'plugin'), name='one_listing_per_plugin'),
        ),
        migrations.AddIndex(
            model_name='releasecapability',
            index=models.Index(fields=['kind', 'target', 'release'], name='capability_lookup'),
        ),
        migrations.AddConstraint(
            model_name='requester',
            constraint=models.UniqueConstraint(fields=('request', 'user'), name='one_voice_per_person'),
        ),
        migrations.AddIndex(
            model_name='review',
            index=models.Index(fields=['state', 'release'], name='marketplace_state_034ae8_idx'),
        ),
        migrations.AddIndex(
            model_name='review',
            index=models.Index(fields=['marketplace', 'state', 'release'], name='marketplace_marketp_199496_idx'),
        ),
        migrations.AddIndex(
            model_name='review',
            index=models.Index(fields=['plugin', 'marketplace', 'state'], name='marketplace_plugin__de774b_idx'),
        ),
        migrations.AddIndex(
            model_name='review',
            index=models.Index(condition=models.Q(('attention', ''), _negated=True), fields=['state'], name='review_needs_attention'),
        ),
        migrations.AddConstraint(
            model_name='review',
            constraint=models.UniqueConstraint(fields=('release', 'marketplace'), name='one_review_per_marketplace'),
        ),
        migrations.AddConstraint(
            model_name='rule',
            constraint=models.UniqueConstraint(fields=('marketplace', 'effect', 'kind', 'target'), name='rule_stated_once'),
        ),
        migrations.AddConstraint(
            model_name='signoff',
            constraint=models.UniqueConstraint(fields=('review', 'user'), name='one_signoff_per_person'),
        ),
        migrations.AddConstraint(
            model_name='source',
            constraint=models.UniqueConstraint(condition=models.Q(('parent', None), ('removed_at', None)), fields=('url', 'ref', 'subpath'), name='source_added_once', violation_error_message='That address, ref and sub-path are already a source.'),
        ),
        migrations.AddConstraint(
            model_name='source',
            constraint=models.UniqueConstraint(condition=models.Q(('parent__isnull', False)), fields=('parent', 'entry_name'), name='one_child_per_entry'),
        ),
        migrations.AddIndex(
            model_name='release',
            index=models.Index(fields=['created_at', 'reach'], name='releases_by_week'),
        ),
        migrations.AddConstraint(
            model_name='release',
            constraint=models.UniqueConstraint(fields=('plugin', 'digest'), name='one_release_per_digest'),
        ),
        migrations.AddIndex(
            model_name='waiver',
            index=models.Index(fields=['ended', 'expires_at'], name='marketplace_ended_a8fb79_idx'),
        ),
    ]
