<form version="1.1">
  <label>Deploy</label>
  <description>The plan for a compiled pack. This page changes nothing.</description>
  <fieldset submitButton="false">
    <input type="dropdown" token="pack">
      <label>Pack</label>
      <fieldForLabel>name</fieldForLabel>
      <fieldForValue>name</fieldForValue>
      <search>
        <query>| rulegenhealth | search kind=pack</query>
        <earliest>-1m</earliest>
        <latest>now</latest>
      </search>
    </input>
  </fieldset>
  <row>
    <panel>
      <title>Plan</title>
      <table>
        <search>
          <query>| rulegendeploy pack=$pack|s$ | table action title enabled reason diff</query>
          <earliest>-1m</earliest>
          <latest>now</latest>
        </search>
        <option name="drilldown">none</option>
      </table>
    </panel>
  </row>
  <row depends="$pack$">
    <panel>
      <html>
        <p>To apply it, run this in <a href="search">Search</a>. New rules arrive disabled unless you add
          <code>enable=true</code>.</p>
        <pre>| rulegendeploy pack=$pack|h$ apply=true</pre>
      </html>
    </panel>
  </row>
</form>
